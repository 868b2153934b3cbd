// Where HA lets a resource run: by its group on version 8, and by the rules that name it on version 9.
import type { HaRule } from '../config.ts';
import { splitList } from '../schema/formats.ts';
import type { Cluster } from './cluster.ts';
import { isHaManaged, type Guest } from './guest.ts';

export const sidOf = ({ type, vmid }: Guest): string => `${type === 'lxc' ? 'ct' : 'vm'}:${vmid}`;

const rulesOf = ({ config, release }: Cluster, guest: Guest): HaRule[] =>
  config.haRules.filter(({ resources, disable }) => release >= 9 && !disable && resources.includes(guest.vmid));

function affinityOf(cluster: Cluster, guest: Guest): { nodes?: string; strict: boolean; failback: boolean } {
  if (cluster.release < 9) {
    const group = cluster.config.haGroups.find(({ group }) => group === guest.ha?.options.group);
    return { nodes: group?.nodes, strict: group?.restricted ?? false, failback: !group?.nofailback };
  }
  const rule = rulesOf(cluster, guest).find(({ nodes }) => nodes);
  return { nodes: rule?.nodes, strict: rule?.strict ?? false, failback: guest.ha?.options.failback !== '0' };
}

/** The other HA resources that it must run with, or apart from. */
export function relatedTo(cluster: Cluster, guest: Guest, affinity: HaRule['affinity']): Guest[] {
  const vmids = rulesOf(cluster, guest).flatMap((rule) => (rule.affinity === affinity ? rule.resources : []));
  return [...new Set(vmids)]
    .flatMap((vmid) => cluster.guests.get(vmid) ?? [])
    .filter((other) => other !== guest && isHaManaged(other));
}

export const rivalsOn = (cluster: Cluster, guest: Guest, node: string): Guest[] =>
  relatedTo(cluster, guest, 'negative').filter((other) => other.node === node);

/** The host that HA wants it on, which is its own unless a rule says otherwise. Undefined if there is none. */
export function selectHost(cluster: Cluster, guest: Guest): string | undefined {
  const { nodes, strict, failback } = affinityOf(cluster, guest);
  const listed = new Map(splitList(nodes).map((entry) => [entry.split(':')[0], Number(entry.split(':')[1] ?? 0)]));
  const allowed = [...cluster.hosts.values()]
    .filter(
      ({ name, online, maintenance, joining }) => online && !maintenance && !joining && (listed.has(name) || !strict),
    )
    .map(({ name }) => name);
  const priority = (name: string): number => listed.get(name) ?? -1;
  const best = allowed.filter((name) => allowed.every((other) => priority(other) <= priority(name)));
  const isFree = (name: string): boolean => rivalsOn(cluster, guest, name).length === 0;
  if ((failback ? best : allowed).filter(isFree).includes(guest.node)) return guest.node;
  const load = (name: string): number => cluster.guestsOn(name).filter(isHaManaged).length;
  return best.filter(isFree).sort((a, b) => load(a) - load(b))[0];
}
