import { drivesOf, hasVolume, isCdrom, isCloudInit, printDrive, type Drive } from '../schema/devices.ts';
import type { Cluster } from './cluster.ts';
import { newDisk } from './disks.ts';
import type { Guest } from './guest.ts';
import { storageOf } from './store.ts';

export function localDrives(cluster: Cluster, { node, config }: Guest): [string, Drive][] {
  return drivesOf(config).filter(([, drive]) => hasVolume(drive) && !cluster.storeAnyState(node, drive.file)?.shared);
}

/** Moves a guest with its local disks, which may get other names. ISOs stay behind. */
export function moveGuest(cluster: Cluster, guest: Guest, target: string, targetStorage?: string): void {
  if (target === guest.node) return;
  const moves = localDrives(cluster, guest)
    .filter(([, drive]) => !isCdrom(drive))
    .map(([key, drive]) => ({ key, drive, to: cluster.store(target, targetStorage ?? storageOf(drive.file)) }));
  for (const { key, drive, to } of moves) {
    const from = cluster.storeAnyState(guest.node, drive.file);
    const source = from?.find(drive.file);
    if (!source) continue;
    const { size, format } = source;
    const copy = newDisk(to, { owner: guest.vmid, size, format, source, cloudInit: isCloudInit(drive) });
    to.put(copy);
    from?.remove(source.volid);
    guest.config[key] = printDrive({ ...drive, file: copy.volid });
  }
  guest.node = target;
}
