import { destroyVm } from '../../proxmox/destroy-vm.ts';
import { removeFiles } from '../../proxmox/files.ts';
import type { ProxmoxApi } from '../../clients/proxmox/index.ts';
import type { ObservedVm } from '../../model/attempt.ts';
import type { Claim, FileRef } from '../../model/machine.ts';

const soon = (): number => Date.now() + 60_000;

/** It never stops the VM, so Proxmox refuses if that has been started meanwhile. */
export async function removeVm(
  api: ProxmoxApi,
  { uuid, host, vmid, storage, seeds, disks }: ObservedVm,
): Promise<void> {
  const placement = { host, vmid, storage, shared: false, storageType: '', isoStorage: '' };
  const claim: Claim = { uuid, placement, ledger: '', stage: 'seen', seeds, disks };
  await destroyVm(api, claim, soon());
  await removeFiles(api, claim, soon());
}

export async function removeFile(api: ProxmoxApi, { host, volid }: FileRef): Promise<void> {
  await api.until(soon()).deleteVolume(host, volid);
}
