// Whether a host may go down, and whether it is back.
import type { Obstacle, RebootMark } from '../../core/maintenance/protocol.ts';
import { whyCephIsUnwell, whyQuorumWouldGo, type CephChecks, type Voter } from '../../core/maintenance/safety.ts';
import { ProxmoxError } from '../client/errors.ts';
import { cephStatusOn, corosyncMembers, qdeviceOf, uptimeOf } from '../client/hosts.ts';
import type { ProxmoxApi } from '../client/index.ts';

export async function whyHostMustStayUp(api: ProxmoxApi, host: string): Promise<Obstacle | undefined> {
  const status = await api.clusterStatus();
  // Unlike the list of hosts, this is corosync's present view.
  const online = status.filter(({ type, online }) => type === 'node' && online).map(({ name }) => name);
  if (!online.includes(host)) return isOffline(host);
  const [voters, checks] = await Promise.all([readVoters(api, online), readCephChecks(api, online)]);
  return whyQuorumWouldGo(host, voters) ?? whyCephIsUnwell(checks);
}

/** `storages` are those that were active on it before. */
export async function whyHostIsNotBack(
  api: ProxmoxApi,
  host: string,
  storages: string[],
): Promise<Obstacle | undefined> {
  const online = await api.onlineHosts();
  if (!online.includes(host)) return isOffline(host);
  if (!(await api.quorate())) return { reason: 'NoQuorum', message: 'Proxmox has no quorum. Bring its hosts back.' };
  const tasks = await api.tasks.active(host, {});
  if (tasks.some(({ type }) => type === 'stopall' || type === 'startall'))
    return { reason: 'HostBusy', message: `${host} is stopping or starting all its guests.` };
  const missing = (await readStorages(api, host)).find(({ name, active }) => !active && storages.includes(name));
  if (!missing) return whyCephIsUnwell(await readCephChecks(api, online));
  const cure = 'Mount it, or disable it there; `pvesm status` shows its state.';
  return { reason: 'StorageOffline', message: `${missing.name} is not active on ${host} yet. ${cure}` };
}

const isOffline = (host: string): Obstacle => ({
  reason: 'HostOffline',
  message: `${host} is offline. If that lasts, look at its console.`,
});

export const readStorages = async (api: ProxmoxApi, host: string): Promise<{ name: string; active: boolean }[]> =>
  (await api.storages(host, ['images', 'iso'])).map(({ storage, active }) => ({ name: storage, active }));

async function readVoters(api: ProxmoxApi, online: string[]): Promise<Voter[]> {
  const [members, { State, Algorithm }] = await Promise.all([corosyncMembers(api), qdeviceOf(api)]);
  const hosts = members.map(({ node, quorum_votes }) => ({
    name: node,
    votes: quorum_votes,
    online: online.includes(node),
  }));
  const votes = Algorithm === 'LMS' ? hosts.length - 1 : 1;
  return State ? [...hosts, { name: 'the QDevice', votes, online: State === 'Connected' }] : hosts;
}

const NO_CEPH = /^binary not installed|^pveceph configuration not initialized/;

/** Only a host that has Ceph installed can tell, and any of those tells of the whole. */
async function readCephChecks(api: ProxmoxApi, hosts: string[]): Promise<CephChecks> {
  for (const host of hosts) {
    try {
      return (await cephStatusOn(api, host)).health.checks;
    } catch (error) {
      if (!(error instanceof ProxmoxError && NO_CEPH.test(error.text))) throw error;
    }
  }
  return {};
}

export async function markBeforeReboot(api: ProxmoxApi, host: string): Promise<RebootMark> {
  return { uptime: await uptimeOf(api, host), at: Date.now() };
}

/** A host that has not rebooted has been up for at least the time since the mark. */
export async function hasRebooted(api: ProxmoxApi, host: string, mark: RebootMark): Promise<boolean> {
  const elapsed = (Date.now() - mark.at) / 1000;
  return (await uptimeOf(api, host)) < Math.max(mark.uptime, elapsed);
}

export async function addressOf(api: ProxmoxApi, host: string): Promise<string> {
  return (await api.clusterStatus()).find(({ type, name }) => type === 'node' && name === host)?.ip ?? host;
}
