// The hosts that Proxmox, HA or the guest would not stand as a VM's target, whatever room they have.
import { ReasonError } from '../../core/reasons.ts';
import type { BarredHost } from '../../core/scheduler/placement.ts';
import { ignoring } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { ReplicationJob, VmConfig } from '../client/replies.ts';
import { hardwareIn } from './read-spec.ts';
import { isReplica, type MovingVm } from './ties.ts';

/** `ownChoice` are the storages for which Slipway looks at the target itself, since another may do there. */
export function barredByProxmox({ check }: MovingVm, ownChoice: string[]): BarredHost[] {
  return Object.entries(check.not_allowed_nodes).flatMap(([host, obstacles]): BarredHost[] => {
    const storage = obstacles.unavailable_storages.find((name) => !ownChoice.includes(name));
    if (storage) return [{ host, reason: 'MissingStorage', detail: `${host} has no storage ${storage}` }];
    const [device] = obstacles['unavailable-resources'];
    if (device) return [{ host, reason: 'MissingDevice', detail: `${host} has no device in the mapping of ${device}` }];
    const [{ sid, cause } = {}] = obstacles['blocking-ha-resources'];
    const detail =
      cause === 'node-affinity'
        ? 'is not among the hosts of its HA rule'
        : `has ${sid}, which an HA rule keeps apart from it`;
    return sid ? [{ host, reason: 'HaRuleForbids', detail: `${host} ${detail}` }] : [];
  });
}

/** A running VM goes only where a job sends its disks, and a move to such a host runs the job. */
export function barredByReplication(moving: MovingVm, jobs: ReplicationJob[], targets: string[]): BarredHost[] {
  const { running, local_disks } = moving.check;
  const unfit = local_disks.find((volume) => volume.replicate && !volume.cdrom && !isReplica(moving, volume));
  return (jobs.length > 0 ? targets : []).flatMap((host): BarredHost[] => {
    const job = jobs.find(({ target }) => target === host);
    if (!job) return running ? [{ host, reason: 'NoReplica', detail: `${host} is no target of its replication` }] : [];
    const fault = job.remove_job ? 'is being removed' : unfit && `cannot copy ${unfit.volid}, which is not on ZFS`;
    return fault ? [{ host, reason: 'ReplicationFails', detail: `${host} has the job ${job.id}, which ${fault}` }] : [];
  });
}

/** Proxmox does not check this, and a guest that loses CPU features under its feet crashes. */
export async function barredByCpu(api: ProxmoxApi, { vm, current, next, check }: MovingVm): Promise<BarredHost[]> {
  const usesHostCpu = (config: VmConfig): boolean =>
    /^(cputype=)?(host|max)\b/.test(hardwareIn(config, vm.vmid).cpuType ?? '');
  if (!check.running || !usesHostCpu(current)) return [];
  const online = await api.onlineHosts();
  const models = await Promise.all(online.map((host) => api.cpuModel(host).catch(ignoring('HostOffline'))));
  const own = models[online.indexOf(vm.host)];
  const others = Object.keys(check.not_allowed_nodes);
  const unlike = others.filter((host) => models[online.indexOf(host)] !== own);
  if (unlike.length < others.length || online.length === 1)
    return unlike.flatMap((host) =>
      online.includes(host)
        ? { host, reason: 'OtherCpu', detail: `${host} has no ${own}, whose features the guest uses` }
        : [],
    );
  const cure = usesHostCpu(next)
    ? 'Stop the machine first, or give it another hardware.cpuType and restart it.'
    : 'Restart the machine first, which gives it its new CPU type.';
  throw new ReasonError(
    'CannotMigrate',
    `It runs with its host's own CPU type, and no other host has a ${own}. ${cure}`,
  );
}
