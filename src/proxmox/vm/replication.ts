// Replication jobs, which copy a VM's ZFS disks to other hosts. Slipway makes none, but lives with those of its VMs.
import { storageOf } from '../../core/ids.ts';
import type { DiskChange } from '../../core/machine/vm-plans.ts';
import { ReasonError } from '../../core/reasons.ts';
import { parseProperties } from '../client/encoding.ts';
import { hasReason } from '../client/errors.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import type { ReplicationJob, StorageEntry } from '../client/replies.ts';
import { readSeedVolume } from '../marks.ts';
import type { OurVm } from './locate.ts';
import { drivesOf, isOwnedBy, type Drive } from './read-config.ts';

export const jobsOf = async (api: ProxmoxApi, { vmid }: VmAddress): Promise<ReplicationJob[]> =>
  (await api.replicationJobs()).filter(({ guest }) => guest === vmid);

/** The hosts on which its replicas are kept current. */
export const replicaHostsOf = async (api: ProxmoxApi, vm: VmAddress): Promise<string[]> =>
  (await jobsOf(api, vm)).filter((job) => !job.disable && !job.remove_job).map(({ target }) => target);

/**
 * A destroy drops the jobs and leaves their replicas, so the jobs are removed first. The VM's host does that in the
 * background, and this fails with a passing reason until it has.
 */
export async function removeReplicas(api: ProxmoxApi, vm: VmAddress, notAfter: number): Promise<void> {
  const jobs = await jobsOf(api, vm);
  for (const { id, target } of jobs.filter((job) => job.remove_job !== 'full')) {
    await api
      .until(notAfter)
      .removeReplicationJob(id)
      .catch((error: unknown) => {
        if (!hasReason(error, 'PermissionDenied')) throw error;
        const cure = `Run \`pvesr delete ${id}\`, or on version 9 grant the token VM.Replicate on /vms; then retry.`;
        const message = `VM ${vm.vmid} is left as it is, since its replicas on ${target} would outlive it. ${cure}`;
        throw new ReasonError('PermissionDenied', message);
      });
  }
  const [job] = jobs;
  if (!job) return;
  throw new ReasonError(
    'ProxmoxBusy',
    `Proxmox is removing the replicas of VM ${vm.vmid} from ${job.target}, which takes about a minute. ` +
      `If that host is gone for good, run \`pvesr delete ${job.id} --force\`.`,
  );
}

/** HA moves only the config, so each volume must be on the new host already, once `changes` are made. Returns warnings. */
export async function requireRecoverable(
  api: ProxmoxApi,
  { vm, config }: OurVm,
  changes: DiskChange[],
): Promise<string[]> {
  const storages = await api.storages(vm.host, ['images', 'iso']);
  const moves = changes.filter((change) => change.to === 'move');
  const storageFor = ({ key, volid }: Drive): StorageEntry | undefined => {
    const name = moves.find(({ drive }) => drive === key)?.storage ?? storageOf(volid);
    return storages.find(({ storage }) => storage === name);
  };
  const attached = drivesOf(config).filter(({ key, volid }) => volid.includes(':') && !key.startsWith('unused'));
  const local = attached.filter((drive) => !storageFor(drive)?.shared);
  if (local.length === 0) return [];

  const canReplicate = (drive: Drive): boolean =>
    storageFor(drive)?.type === 'zfspool' &&
    isOwnedBy(vm.vmid, drive.volid) &&
    parseProperties(config[drive.key], 'file').replicate !== '0';
  const replicas = await replicaHostsOf(api, vm);
  const missing = local.filter((drive) => replicas.length === 0 || !canReplicate(drive));
  const cureFor = (drive: Drive): string => {
    if (canReplicate(drive)) return `replicate it with \`pvesr create-local-job ${vm.vmid}-0 HOST\``;
    if (!drive.cdrom) return 'name a shared storage for its disks in the manifest';
    const eject = `empty the drive with \`qm set ${vm.vmid} --${drive.key} none,media=cdrom\``;
    return readSeedVolume(drive.volid) ? `${eject} if the guest no longer needs its seed` : eject;
  };
  if (missing.length > 0) {
    throw new ReasonError(
      'CannotChange',
      `HA could not start this VM on another host, since only ${vm.host} has ${missing.map(({ volid }) => volid).join(' and ')}. ` +
        `Take options.ha out; or ${[...new Set(missing.map(cureFor))].join(', and ')}, and then retry or apply.`,
    );
  }
  const others = (await api.nodes())
    .map(({ node }) => node)
    .filter((node) => node !== vm.host && !replicas.includes(node));
  const cure = 'Add a replication job for each, or keep the VM off them with an HA rule or group.';
  return others.length > 0
    ? [`HA cannot start VM ${vm.vmid} on ${others.join(', ')}, for lack of a replica. ${cure}`]
    : [];
}
