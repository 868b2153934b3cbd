import { nameVms } from '../../core/machine/claim.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import { drivesOf, type Drive } from '../vm/read-config.ts';

/** Proxmox hands over no disk that a snapshot names. */
export async function requireNoSnapshot(
  api: ProxmoxApi,
  vm: VmAddress,
  volumes: Pick<Drive, 'volid'>[],
): Promise<void> {
  if (volumes.length === 0) return;
  const blocking: string[] = [];
  for (const snapshot of await api.snapshots(vm)) {
    const drives = drivesOf(await api.config(vm, { snapshot }));
    if (drives.some(({ volid }) => volumes.some((volume) => volume.volid === volid))) blocking.push(snapshot);
  }
  if (blocking.length === 0) return;
  const cure = blocking.map((name) => `qm delsnapshot ${vm.vmid} ${name}`).join(' && ');
  throw new ReasonError(
    'VolumeBlocked',
    `A volume of ${nameVms([vm])} is part of the snapshot ${blocking.join(' and ')}, so that VM cannot be deleted or replaced. ` +
      `Run \`${cure}\` on ${vm.host}.`,
  );
}
