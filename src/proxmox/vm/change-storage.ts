// Takes a disk of a built VM to another storage of its host, live if the VM runs.
import { storageOf } from '../../core/ids.ts';
import type { Claim } from '../../core/machine/claim.ts';
import type { DiskChange } from '../../core/machine/vm-plans.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { LeftDisks } from './create.ts';
import { formatOn } from './disks.ts';
import type { OurVm } from './locate.ts';
import { bootDiskOf, disksOf, drivesOf, isOwnedBy, type Drive } from './read-config.ts';
import { replicaHostsOf } from './replication.ts';

type Move = Extract<DiskChange, { to: 'move' }>;

export const moveOf = ({ key, bytes }: Drive, storage: string): Move => ({ drive: key, to: 'move', storage, bytes });

/**
 * The boot disk, and the disks beside it that are not `placed` by the manifest. It goes last, so that a later try still
 * finds the others by it. Proxmox cannot move the TPM state of a VM that runs, so that stays.
 */
export function bootStorageMoves({ vm, config }: OurVm, storage: string, placed: string[]): Move[] {
  const boot = bootDiskOf(config);
  if (!boot || storageOf(boot.volid) === storage) return [];
  const beside = disksOf(config)
    .filter(({ volid }) => isOwnedBy(vm.vmid, volid) && storageOf(volid) === storageOf(boot.volid))
    .filter(({ key }) => ![boot.key, 'tpmstate0', ...placed].includes(key));
  return [...beside, boot].map((disk) => moveOf(disk, storage));
}

/** A disk moves before its options can be pending, and then grows where it has gone. New ones go beside the boot disk. */
export function movesFirst(changes: DiskChange[], bootStorage: string | undefined): DiskChange[] {
  const moves = changes.filter((change) => change.to === 'move');
  const others = changes.flatMap((change): DiskChange | [] => {
    if (change.to === 'add')
      return { ...change, disk: { ...change.disk, storage: change.disk.storage ?? bootStorage } };
    if (change.to !== 'grow') return change.to === 'move' ? [] : change;
    return { ...change, storage: moves.find(({ drive }) => drive === change.drive)?.storage ?? change.storage };
  });
  return [...moves, ...others];
}

/** Proxmox makes these moves without a word, and the VM or its replication then fails. */
export async function requireMovable(api: ProxmoxApi, { vm, config }: OurVm, changes: DiskChange[]): Promise<void> {
  const moves = changes.filter((change) => change.to === 'move');
  if (moves.length === 0) return;
  const [current, replicas] = await Promise.all([api.config(vm, { current: true }), replicaHostsOf(api, vm)]);
  for (const { drive, storage } of moves) {
    if (current[drive] !== config[drive]) {
      const why = `Options of ${drive} wait for a restart, and would then bring its old volume back.`;
      throw new ReasonError('CannotChange', `${why} Restart the machine, then retry.`);
    }
    for (const host of replicas) {
      const there = await api.diskStorage(host, storage);
      if (there?.shared || there?.type === 'zfspool') continue;
      const cure = "Name a ZFS storage that both hosts have, or delete the VM's job with `pvesr delete` and retry.";
      throw new ReasonError('CannotChange', `On ${storage}, ${drive} could not be replicated to ${host}. ${cure}`);
    }
  }
}

/** Safe to repeat. The drive keeps its options, and Proxmox frees the old volume once the copy is in use. */
export async function changeStorage(
  api: ProxmoxApi,
  claim: Claim,
  { vm, config }: OurVm,
  { drive, storage }: Move,
  notAfter: number,
): Promise<string[]> {
  const disk = drivesOf(config).find(({ key }) => key === drive);
  if (!disk || !isOwnedBy(vm.vmid, disk.volid) || storageOf(disk.volid) === storage) return [];
  const format = await formatOn(api, { ...claim.placement, host: vm.host, storageType: '' }, storage);
  const listed = async (): Promise<string[]> =>
    (await api.volumes(vm.host, storage, { vmid: vm.vmid })).map(({ volid }) => volid);
  const before = await listed();
  try {
    return await api.until(notAfter).moveDisk(vm, { disk: drive, storage, format, digest: config.digest });
  } catch (error) {
    if (!(error instanceof ReasonError)) throw error;
    // A task that dies leaves its half-made copy, which no config names.
    const copies = (await listed().catch(() => [])).filter((volid) => !before.includes(volid));
    throw new LeftDisks(
      error,
      copies.map((volid) => ({ host: vm.host, volid })),
    );
  }
}
