import { ApiError } from '../errors.ts';
import type { Cluster } from './cluster.ts';
import type { Guest, ReplicationJob } from './guest.ts';
import { describeName } from './store.ts';
import { sleep } from './time.ts';
import { localVolumesOf } from './vm-volumes.ts';

const ownDisksOf = (cluster: Cluster, guest: Guest): string[] =>
  localVolumesOf(cluster, guest)
    .filter(({ volid, cdrom, replicate }) => replicate && !cdrom && describeName(volid)?.owner === guest.vmid)
    .map(({ volid }) => volid);

const canReplicate = (cluster: Cluster, { node }: Guest, volid: string): boolean =>
  cluster.storeAnyState(node, volid)?.config.type === 'zfspool';

export const replicatedDisksOf = (cluster: Cluster, guest: Guest): string[] =>
  ownDisksOf(cluster, guest).filter((volid) => canReplicate(cluster, guest, volid));

export const jobTo = ({ replication = [] }: Guest, target: string): ReplicationJob | undefined =>
  replication.find((job) => job.target === target);

/** One local disk that is not on ZFS, and does not say `replicate=0`, fails the whole job. */
export function checkReplicable(cluster: Cluster, guest: Guest): void {
  const other = ownDisksOf(cluster, guest).find((volid) => !canReplicate(cluster, guest, volid));
  if (other) throw new ApiError(`missing replicate feature on volume '${other}'`);
}

/** The job runs for the first time at once. */
export function addJob(cluster: Cluster, guest: Guest, job: ReplicationJob): void {
  if (!cluster.hosts.has(job.target)) throw new ApiError(`Target '${job.target}' does not exist.`);
  if (job.target === guest.node) throw new ApiError('Source and target must not be identical');
  checkReplicable(cluster, guest);
  if (replicatedDisksOf(cluster, guest).length === 0) throw new ApiError('No replicatable volumes found');
  if (guest.replication?.some(({ id }) => id === job.id))
    throw new ApiError(`replication job '${job.id}' already exists`);
  guest.replication = [...(guest.replication ?? []), job];
  if (!job.disable) replicate(cluster, guest, job.target);
}

/** A replica has the name of its disk, and no config on its host names it. */
export function replicate(cluster: Cluster, guest: Guest, target: string): void {
  for (const volid of replicatedDisksOf(cluster, guest)) {
    const disk = cluster.storeAnyState(guest.node, volid)?.find(volid);
    if (disk) cluster.storeAnyState(target, volid)?.put({ ...disk });
  }
}

/** The guest has come from `source`, which is now the target of the job that had its new host as one. */
export function turnJobAround(guest: Guest, source: string): void {
  const job = jobTo(guest, guest.node);
  if (job) job.target = source;
}

export function dropJob(guest: Guest, job: ReplicationJob): void {
  guest.replication = guest.replication?.filter((other) => other !== job);
}

/** The guest's host does it in the background, once it reaches the target. A job whose guest is gone is never run. */
export async function removeJobLater(cluster: Cluster, guest: Guest, job: ReplicationJob): Promise<void> {
  const isReachable = (node: string): boolean => cluster.hosts.get(node)?.online === true;
  do {
    await sleep(cluster.seconds.replication);
    if (cluster.closed || cluster.guests.get(guest.vmid) !== guest) return;
  } while (!isReachable(guest.node) || (job.remove_job === 'full' && !isReachable(job.target)));
  const stores = job.remove_job === 'full' ? cluster.storesOn(job.target) : [];
  for (const store of stores.filter(({ config }) => config.type === 'zfspool'))
    for (const { volid } of store.ownedBy(guest.vmid)) store.remove(volid);
  dropJob(guest, job);
}
