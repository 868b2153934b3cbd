import { RE2JS } from 're2js';
import { firstObjection, type Need } from './filters.ts';
import type { Host, Inventory } from './inventory.ts';
import { cureOf, isObjection, listOf, summarise, type Objection, amount } from './objection.ts';
import type { Decision, HostVerdict, Placement, Reservation, SchedulingRequest } from './placement.ts';
import type { SchedulerSettings } from './rules.ts';
import { applySettings, DEFAULT_CPU_OVERCOMMIT } from './settings.ts';
import { checkOtherDisks, chooseStorages, type StorageChoice } from './storages.ts';
import { chooseTargetStorages, demandAt } from './target-storages.ts';
import { Tally, Usage, type HostUsage } from './usage.ts';
import { Vmids } from './vmids.ts';

const ALL_VERDICTS_UP_TO = 20;
const VERDICTS_PER_REASON = 4;

/** Decides each request in order, each placement counting against those after it. The arguments are left unchanged. */
export function place(
  inventory: Inventory,
  reservations: readonly Reservation[],
  requests: readonly SchedulingRequest[],
  defaults: SchedulerSettings,
): Decision[] {
  const usage = new Usage(inventory, reservations);
  const vmids = new Vmids(inventory, reservations, requests);
  return requests.map((request) => {
    const { rules, settings, warnings } = applySettings(request.rules, defaults);
    const nodePattern = rules.nodeRegex === undefined ? undefined : RE2JS.compile(rules.nodeRegex);
    const need = { ...request, rules, settings, nodePattern };
    const stays = request.existing?.to === 'grow' && request.existing.placement;
    const decision = stays ? decideGrowth(need, stays, usage) : decideWithinBound(need, usage, vmids);
    decision.verdicts = sampleOf(decision.verdicts);
    if ('refusal' in decision) return decision;
    const reservation = stays
      ? growthOf(need, stays, usage)
      : { ...request, placement: decision.placement, demand: demandAt(request.demand, decision.placement) };
    usage.reserve(reservation);
    vmids.reserve(reservation);
    return { ...decision, warnings: [...warnings, ...decision.warnings] };
  });
}

/** A move or a successor adds no disk to the cluster, so it goes beyond the bound on overcommit if it fits nowhere else. */
function decideWithinBound(need: Need, usage: Usage, vmids: Vmids): Decision {
  const decision = decide(need, usage, vmids);
  if ('placement' in decision || !(need.existing || need.rules.successor)) return decision;
  const unbounded = decide({ ...need, settings: { ...need.settings, diskOvercommit: false } }, usage, vmids);
  if ('refusal' in unbounded) return unbounded;
  const overruled = decision.verdicts.filter(({ host }) => host === unbounded.placement.host);
  const warnings = overruled.map(
    ({ detail }) => `${detail}. It goes there anyway, since it adds no disk to the cluster.`,
  );
  return { ...unbounded, warnings: [...unbounded.warnings, ...warnings] };
}

function decide(need: Need, usage: Usage, vmids: Vmids): Decision {
  const from = need.existing?.placement;
  const targets = usage.hosts.filter(({ name }) => name !== from?.host && name === (need.existing?.host ?? name));
  const evaluated = targets.map((host) => evaluate(host, need, usage));
  const outcome = { machine: need.machine, verdicts: evaluated.map(({ verdict }) => verdict) };
  const vmid = from?.vmid ?? vmids.choose(need);
  if (typeof vmid !== 'number') return { ...outcome, refusal: vmid };
  const best = bestOf(evaluated.filter((each) => 'storages' in each));
  if (!best)
    return {
      ...outcome,
      refusal: { reason: from ? 'NoRoom' : 'NoHostFits', message: whyNoHost(need, outcome.verdicts) },
    };
  best.verdict.reason = 'Chosen';
  const placement = { host: best.verdict.host, vmid, ...best.storages };
  return { ...outcome, placement, warnings: spreadWarnings(need, best) };
}

function evaluate(host: Host, need: Need, usage: Usage): Candidate | { verdict: HostVerdict } {
  const from = need.existing?.placement;
  const found =
    firstObjection(host, need, usage.on(host.name)) ??
    (from ? chooseTargetStorages(host, need, from, usage) : chooseStorages(host, need, usage));
  return isObjection(found) ? { verdict: { host: host.name, ...found } } : rate(host, need, found, usage);
}

/** Verdicts go into several histories, so those of a large cluster are cut to the best few for each reason. */
function sampleOf(verdicts: HostVerdict[]): HostVerdict[] {
  if (verdicts.length <= ALL_VERDICTS_UP_TO) return verdicts;
  const seen = new Tally();
  return verdicts
    .toSorted((a, b) => (b.score ?? 0) - (a.score ?? 0))
    .filter(({ reason }) => (seen.add(reason), seen.of(reason) <= VERDICTS_PER_REASON));
}

function whyNoHost({ rules: { node }, existing }: Need, verdicts: HostVerdict[]): string {
  if (existing?.host && verdicts.length === 0) return `The cluster has no other host named ${existing.host}.`;
  if (existing)
    return verdicts.length > 0 ? summarise(verdicts, 'It can move once one does') : 'The cluster has no other host.';
  const hosts = verdicts.map(({ host }) => host);
  if (node === undefined || hosts.includes(node)) return summarise(verdicts);
  return `spec.node names ${node}, but Proxmox has no such host. Remove it, or name one of: ${listOf(hosts)}.`;
}

/** A pool usually outnumbers the hosts, so only a control plane that doubles up is news. */
function spreadWarnings({ rules: { spread } }: Need, { members, verdict }: Candidate): string[] {
  if (members === 0 || !spread?.group.endsWith('/control-plane')) return [];
  return [
    `${verdict.host} now has ${members + 1} machines of ${spread.group}, because no host without one fits. ` +
      'Losing that host may cost the quorum. Add a host, or set slipway/spread to hard to wait for one.',
  ];
}

// Room for a VM that exists: to grow where it is, or on another host.

/** Only what grows is checked, so a host that is overcommitted already does not stop the rest. */
function decideGrowth(need: Need, placement: Placement, usage: Usage): Decision {
  const host = usage.host(placement.host);
  const { demand } = growthOf(need, placement, usage);
  const unlimited = {
    ...need,
    rules: {},
    nodePattern: undefined,
    settings: { ...need.settings, cpuOvercommit: false, memoryOvercommit: false },
  } satisfies Need;
  const settings = {
    ...unlimited.settings,
    ...(demand.cpus > 0 && { cpuOvercommit: need.settings.cpuOvercommit }),
    ...(demand.memoryBytes > 0 && { memoryOvercommit: need.settings.memoryOvercommit }),
  };
  const used = usage.on(placement.host);
  const objection: Objection | undefined = host
    ? (firstObjection(host, unlimited, used) ??
      firstObjection(host, { ...unlimited, demand, settings }, used) ??
      checkOtherDisks(host, need, usage))
    : { reason: 'HostUnavailable', detail: `${placement.host} is not in the cluster` };
  if (!objection) return { machine: need.machine, verdicts: [], placement, warnings: [] };
  const message = `The VM cannot grow where it is: ${objection.detail}. To go on, ${cureOf(objection)}; then apply or retry.`;
  return { machine: need.machine, verdicts: [], refusal: { reason: 'NoRoom', message } };
}

/** What the VM takes beyond what the inventory has counted for it. */
function growthOf({ machine, demand }: Need, placement: Placement, usage: Usage): Reservation {
  const has = usage.sizeOf(placement.vmid);
  const cpus = Math.max(0, demand.cpus - has.cpus);
  const memoryBytes = Math.max(0, demand.memoryBytes - has.memoryBytes);
  return { machine, placement, demand: { ...demand, cpus, memoryBytes }, grows: true };
}

/** A host that fits, and how well. */
interface Candidate {
  verdict: HostVerdict;
  storages: StorageChoice;
  /** Machines of the request's spread group that are on the host. */
  members: number;
  preferred: boolean;
  /** Full rounds of copying that the build would queue behind. */
  rounds: number;
  score: number;
  builds: number;
}

function rate(host: Host, need: Need, storages: StorageChoice, usage: Usage): Candidate {
  const used = usage.on(host.name);
  const { spread } = need.rules;
  const retiring = spread?.retiring?.filter((vmid) => used.tagsByVmid.get(vmid)?.includes(need.groupTag ?? ''));
  const members = spread ? used.tags.of(need.groupTag) - (retiring?.length ?? 0) : 0;
  const queued = usage.buildsOnto(host.name, { name: storages.storage, shared: storages.shared });
  const rounds = Math.floor(queued / need.settings.buildsPerStorage);
  const score = need.settings.nodeResource ? resourceScore(host, need, used) : 0;
  // Joined, because `+` would keep each piece alive, and a large batch then spends its time collecting garbage.
  const detail = [
    `${host.name} has promised ${amount(used.memoryBytes)} of its ${amount(host.memoryBytes)} and `,
    `${used.cpus} vCPUs on ${host.cpus} threads, with ${queued} building on ${storages.storage}`,
    spread ? ` and ${members} of group ${spread.group}` : '',
  ].join('');
  const verdict = { host: host.name, reason: 'Fits', detail, score: Math.round(score) };
  const preferred = host.name === need.rules.preferredHost;
  return { verdict, storages, members, preferred, rounds, score, builds: used.builds };
}

/** The share of the host left with this machine on it: 100 is empty, and an overcommitted host can go below 0. */
function resourceScore(host: Host, { demand }: Need, used: HostUsage): number {
  // The host itself and caches such as ZFS's use memory that no guest was promised.
  const memoryBytes = Math.max(used.memoryBytes, host.memoryUsedBytes + used.reservedMemoryBytes);
  const memory = (memoryBytes + demand.memoryBytes) / host.memoryBytes;
  const cpus = (used.cpus + demand.cpus) / (host.cpus * DEFAULT_CPU_OVERCOMMIT);
  return 100 - 50 * memory - 25 * cpus - 25 * host.cpuLoad;
}

const standInsOf = ({ storages }: Candidate): number => Object.keys(storages.targetStorages ?? {}).length;

const compare = (a: Candidate, b: Candidate): number =>
  a.members - b.members ||
  Number(b.preferred) - Number(a.preferred) ||
  standInsOf(a) - standInsOf(b) ||
  a.rounds - b.rounds ||
  b.score - a.score ||
  a.builds - b.builds;

/** Of equals, the first. */
const bestOf = (candidates: Candidate[]): Candidate | undefined =>
  candidates.reduce((best, each) => (best && compare(best, each) <= 0 ? best : each), candidates[0]);
