// A VM that is an HA resource: where HA lets it run, and what HA makes of a request.
import { setTimeout as delay } from 'node:timers/promises';
import { ReasonError } from '../../core/reasons.ts';
import type { BarredHost } from '../../core/scheduler/placement.ts';
import { hasReason, ignoring } from '../client/errors.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import type { VmStatus } from '../client/replies.ts';
import type { ListedTask } from '../client/tasks.ts';

export const HA_PATIENCE_MS = 120_000;
export const HA_POLL_MS = 1_000;

/** The hosts that a node affinity rule or a group lists for a resource. */
interface Affinity {
  source: string;
  /** Such as `pve1:2,pve2`. The higher priority wins. */
  nodes: string;
  isStrict: boolean;
  /** Set if HA takes a running VM to the best host that is up: the command that ends that. */
  failback?: string;
}

/** `companions` must run with it, and so share its rule. */
async function readAffinity(api: ProxmoxApi, vmid: number, companions: string[]): Promise<Affinity | undefined> {
  const resource = await api.haResource(vmid);
  if (resource.group) {
    const { group, nodes, restricted, nofailback } =
      (await api.haGroups()).find((one) => one.group === resource.group) ?? {};
    const failback = nofailback ? undefined : `ha-manager groupset ${group} --nofailback 1`;
    return nodes ? { source: `HA group ${group}`, nodes, isStrict: !!restricted, failback } : undefined;
  }
  if (parseInt(await api.version()) < 9) return undefined;
  const sids = [`vm:${vmid}`, ...companions];
  const rule = (await api.haRules()).find(
    ({ nodes, disable, errors, resources }) =>
      nodes && !disable && !errors && resources.some((sid) => sids.includes(sid)),
  );
  const failback = resource.failback ? `ha-manager set vm:${vmid} --failback 0` : undefined;
  return rule?.nodes
    ? { source: `HA rule ${rule.rule}`, nodes: rule.nodes, isStrict: rule.strict, failback }
    : undefined;
}

/**
 * HA migrates a VM to a host that its rule is against, and then moves it on, and Proxmox's pre-check says nothing of
 * that. A token without Sys.Audit on / finds out only by trying.
 */
export async function hostsBarredByHa(
  api: ProxmoxApi,
  { vmid }: VmAddress,
  { running, companions, targets }: { running: boolean; companions: string[]; targets: string[] },
): Promise<BarredHost[]> {
  const affinity = await readAffinity(api, vmid, companions).catch(ignoring('PermissionDenied'));
  if (!affinity) return [];
  const { source, nodes, isStrict, failback } = affinity;
  const listed = new Map(nodes.split(',').map((entry) => [entry.split(':')[0], Number(entry.split(':')[1] ?? 0)]));
  const priority = (host: string): number => listed.get(host) ?? -1;
  const [online, inMaintenance] = await Promise.all([api.onlineHosts(), api.hostsInMaintenance()]);
  const [best] = online.filter((host) => !inMaintenance.includes(host)).sort((a, b) => priority(b) - priority(a));
  return targets.flatMap((host): BarredHost[] => {
    if (isStrict && !listed.has(host))
      return [{ host, reason: 'HaRuleForbids', detail: `${host} is not among the hosts of ${source} (${nodes})` }];
    if (!running || !failback || !best || priority(host) >= priority(best)) return [];
    const detail = `${host} would lose it to ${best} again, which ${source} prefers (\`${failback}\` ends that)`;
    return [{ host, reason: 'HaFailsBack', detail }];
  });
}

/** HA has given up on the VM, and takes no request for it but to disable it. */
export const hasHaError = ({ ha }: Pick<VmStatus, 'ha'>): boolean => ha?.state === 'error';

export const disableCommand = (vmid: number): string => `\`ha-manager set vm:${vmid} --state disabled\``;

/** The next start or stop enables the resource again. */
export async function clearHaError(api: ProxmoxApi, vm: VmAddress, notAfter: number): Promise<void> {
  await api
    .until(notAfter)
    .disableHa(vm.vmid)
    .catch((error: unknown) => {
      if (!hasReason(error, 'PermissionDenied')) throw error;
      const cure = `Run ${disableCommand(vm.vmid)}, or grant the token Sys.Console on /; then retry.`;
      throw new ReasonError('PermissionDenied', `HA has given up on VM ${vm.vmid}. ${cure}`);
    });
  // The wait may outlast the time in which this step may write, so the step is repeated.
  throw new ReasonError('ProxmoxBusy', `HA had given up on VM ${vm.vmid}, and has been asked to reset it.`);
}

/** HA's own tasks of this type for the VM that have ended, the latest first. */
export async function endedHaTasks(api: ProxmoxApi, { host, vmid }: VmAddress, type: string): Promise<ListedTask[]> {
  const tasks = await api.tasks.history(host, { vmid, typefilter: type });
  return tasks.filter((task) => task.exit !== undefined && !api.tasks.isOurs(task));
}

/** The request's task only files it. If HA's own migration fails, the VM just stays. */
export async function migrateByHa(api: ProxmoxApi, vm: VmAddress, request: () => Promise<void>): Promise<void> {
  const { host, vmid } = vm;
  const earlier = (await endedHaTasks(api, vm, 'qmigrate')).map(({ upid }) => upid);
  await request();
  for (let deadline = Date.now() + HA_PATIENCE_MS; Date.now() < deadline; await delay(HA_POLL_MS)) {
    const ended = (await endedHaTasks(api, vm, 'qmigrate')).find(({ upid }) => !earlier.includes(upid));
    const guest = (await api.guests()).find((one) => one.vmid === vmid);
    if (guest?.lock === 'migrate') deadline = Date.now() + HA_PATIENCE_MS;
    else if (guest?.node !== host) return;
    else if (ended) {
      await api.tasks.follow(ended);
      const message = `HA has moved VM ${vmid} back to ${host}. Change its HA rule or group, or turn its failback off.`;
      throw new ReasonError('CannotMigrate', message);
    }
  }
  const message = `HA has not moved VM ${vmid}. Look at \`ha-manager status\`, and at the tasks of ${host}.`;
  throw new ReasonError('CannotMigrate', message);
}
