import { digestOf } from '../../core/digest.ts';
import type { PoolRecord } from '../../core/pool/record.ts';
import { explain } from '../failures.ts';
import { readProxmox } from '../proxmox-calls.ts';

/** The autoscaler must know what a Node offers before there is one. */
export async function lookAtGpus(pool: PoolRecord): Promise<void> {
  const { cluster, vm } = pool.spec.template;
  const { pciDevices } = vm.hardware;
  if (!pool.spec.autoscaling || pciDevices.length === 0) return void (pool.gpus = undefined);
  const of = digestOf(pciDevices);
  if (pool.deleting || pool.gpus?.of === of) return;
  const counts = await readProxmox('See which devices are GPUs', (proxmox) =>
    proxmox.countGpus(cluster.connection, pciDevices),
  ).catch((error: unknown) => void explain(error));
  pool.gpus = counts && { of, counts };
}
