import { keptForCopies } from '../../proxmox/copies.ts';
import { destroyVm } from '../../proxmox/destroy-vm.ts';
import { removeFiles } from '../../proxmox/files.ts';
import type { ProxmoxApi } from '../../clients/proxmox/index.ts';
import type { Claim, FileRef } from '../../model/machine.ts';
import type { MarkedVm } from './survey.ts';

const soon = (): number => Date.now() + 60_000;

/** It never stops the VM, so Proxmox refuses if that has been started meanwhile. */
export async function removeVm(api: ProxmoxApi, vm: MarkedVm): Promise<void> {
  const { uuid, clusterId, host, vmid, storage, seeds, disks } = vm;
  const placement = { host, vmid, storage, shared: false, storageType: '', isoStorage: '' };
  const claim: Claim = { uuid, clusterId, placement, stage: 'seen', seeds, disks };
  await destroyVm(api, claim, soon());
  // A copy shares its seed with the original.
  const kept = await keptForCopies(api, vm, seeds);
  await removeFiles(api, { ...claim, seeds: seeds.filter((seed) => !kept.seeds.includes(seed)) }, soon());
}

export async function removeFile(api: ProxmoxApi, { host, volid }: FileRef): Promise<void> {
  await api.until(soon()).deleteVolume(host, volid);
}
