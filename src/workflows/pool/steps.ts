// The steps of a pool's round.
import { proxyActivities, sleep } from '@temporalio/workflow';
import type { PoolActivities } from '../../activities/pool.ts';
import { HEALING } from '../../core/events/event.ts';
import { askerOf, noteAsker } from '../../core/events/requests.ts';
import { dequeue, dropOverdue, isQueued, runningLink } from '../../core/link.ts';
import { startOfMachine } from '../../core/machine/record.ts';
import { MACHINE_SIGNALS } from '../../core/machine/signals.ts';
import {
  acceptHealing,
  acceptSilences,
  dueForHealing,
  losesVm,
  noteSymptoms,
  seeminglyWell,
} from '../../core/pool/healing.ts';
import type { InPlacePlan } from '../../core/pool/in-place.ts';
import { acceptGuestReport, guestsToAsk } from '../../core/pool/joining.ts';
import { hasServers, mustSearch } from '../../core/pool/member-health.ts';
import { memberInput, retiringIn, updatesIn } from '../../core/pool/member-spec.ts';
import { leavingOf, type Member } from '../../core/pool/member.ts';
import { acceptEnded, acceptFound, acceptSearch, membersNamed } from '../../core/pool/membership.ts';
import { revisionOf } from '../../core/pool/names.ts';
import { acceptNodes, nodeRequests, ownNodesOf } from '../../core/pool/nodes.ts';
import { isLarge, REQUESTS_AT_ONCE } from '../../core/pool/pace.ts';
import { needsNewVmsOrRestarts } from '../../core/pool/plan.ts';
import { messageFor, type Turn } from '../../core/pool/power.ts';
import { isOrdinal } from '../../core/pool/spec.ts';
import { provenIn } from '../../core/pool/succession.ts';
import type { Explained } from '../../core/reasons.ts';
import { SIGNALS } from '../../core/signals.ts';
import { startEntity } from '../entity/children.ts';
import { wasReset } from '../entity/run.ts';
import { onBehalfOf } from '../events/run-state.ts';
import { explain } from '../failures.ts';
import { askForAddresses } from '../hosts/addresses.ts';
import { drawUuids } from '../identities.ts';
import { readProxmox, readProxmoxLocally } from '../proxmox-calls.ts';
import { POOL_RECHECK, POOL_ROUNDS } from '../retries.ts';
import type { PoolState } from './state.ts';

const { readMembers, findTakenNames, tendNodes, findRollingServers } = proxyActivities<PoolActivities>(POOL_ROUNDS);

/** A round walks all members, so a large pool lets their reports gather first: 5 s for 5,000. */
export async function gatherReports(state: PoolState): Promise<void> {
  const { record, hasRested } = state;
  state.hasRested = false;
  if (hasRested && isLarge(record)) await sleep(record.members.length + 1, { summary: 'Let reports gather' });
}

/** A new pool may be an old one whose workflow was lost, so it asks Temporal and Proxmox before it creates. */
export async function findMembers(state: PoolState): Promise<void> {
  const { record: pool } = state;
  for (const { link } of pool.members) dropOverdue(link, Date.now());
  state.mustSeeSeedData ||= state.isResyncDue;
  if (state.isResyncDue) await compareWithTemporal(state);
  if (!mustSearch(pool)) return;
  try {
    const { connection, name } = pool.spec.template.cluster;
    const vms = await readProxmox('Look for VMs of this pool', (proxmox) =>
      proxmox.findPoolVms(connection, pool.ref, name, pool.spec.naming),
    );
    acceptSearch(pool, vms, Date.now());
  } catch (error) {
    pool.obstacle = explain(error);
  }
}

async function compareWithTemporal({ record: pool, members }: PoolState): Promise<void> {
  pool.resyncAt = Date.now() + POOL_RECHECK.latest;
  const known = pool.members.filter(({ link }) => link.state === 'running').map(({ name }) => name);
  const lookups = await members.lookUp(known, known);
  acceptEnded(pool, lookups, Date.now());
  const isKnown = new Set(known);
  const unknown = Object.keys(lookups).filter((name) => lookups[name]?.life === 'running' && !isKnown.has(name));
  if (unknown.length > 0) acceptFound(pool, await readMembers(pool.ref, unknown), Date.now());
}

/** False if more are to be sent, in the next round. */
export async function sendUpdates({ record: pool, members }: PoolState): Promise<boolean> {
  const due = pool.members.filter(({ link }) => isQueued(link, 'update'));
  if (due.length === 0) return true;
  const updateOf = updatesIn(pool);
  const sending = due.slice(0, REQUESTS_AT_ONCE).map((member) => {
    dequeue(member.link, 'update');
    const secretsChanged = dequeue(member.link, 'secrets') || undefined;
    return members.tell(member.name, MACHINE_SIGNALS.update, { ...updateOf(member), secretsChanged });
  });
  await Promise.all(sending);
  return due.length <= REQUESTS_AT_ONCE;
}

/** A retry follows the update that may be its cure. */
export async function sendRetries(state: PoolState): Promise<void> {
  await state.entity.endIfReset();
  const due = state.record.members.filter(({ link }) => isQueued(link, 'retry') && !isQueued(link, 'update'));
  const retry = ({ name, link }: Member): Promise<boolean> =>
    state.members.ask(name, link, 'retry', SIGNALS.retry, null);
  await Promise.all(onBehalfOf(askerOf(state.record, ['apply', 'retry', 'heal']), () => state.take(due).map(retry)));
}

export async function lookAtNodes(state: PoolState): Promise<void> {
  const { entity, record: pool, lastLook } = state;
  await entity.endIfReset();
  const { kubeconfig } = pool.spec;
  const requests = nodeRequests(pool, Date.now());
  const tasks = new Set(requests.flatMap(({ name, task }) => (task === 'read' ? [] : `${name} ${task}`)));
  const look = { requests: JSON.stringify([kubeconfig, requests, pool.spec.nodes]), at: Date.now(), tasks };
  if (!state.mustSeeVms && look.requests === lastLook.requests && look.at < lastLook.at + POOL_RECHECK.soonest) return;
  state.lastLook = look;
  if (requests.length === 0) return void (pool.workload = { access: kubeconfig ? 'read' : 'none' });
  acceptNodes(
    pool,
    requests,
    kubeconfig ? await tendNodes(kubeconfig, requests, ownNodesOf(pool)) : { access: 'none' },
    Date.now(),
  );
}

/** Workers may be older than their API servers, and never newer. */
export async function lookAtServers({ record: pool }: PoolState): Promise<void> {
  const mustWait = !pool.deleting && !hasServers(pool) && needsNewVmsOrRestarts(pool);
  pool.awaitsServers = mustWait
    ? await findRollingServers(pool.ref, pool.spec.template.cluster.name, pool.owner?.workflowId)
    : undefined;
}

export async function lookAtGuests({ record: pool }: PoolState): Promise<void> {
  const due = guestsToAsk(pool, Date.now());
  if (due.length === 0) return;
  const vms = due.map(({ status }) => ({ host: status.host ?? '', vmid: status.vmid ?? 0 }));
  const reports = await readProxmox('Ask the guests how far they are', (proxmox) =>
    proxmox.readGuestReports(pool.spec.template.cluster.connection, vms),
  ).catch((error: unknown) => void explain(error));
  due.forEach((member, index) => acceptGuestReport(member, reports?.[index] ?? undefined, Date.now()));
}

export async function ejectSeeds({ record: pool, members }: PoolState): Promise<void> {
  const joined = pool.members.filter(({ link }) => dequeue(link, 'ejectSeed'));
  await Promise.all(joined.map(({ name }) => members.tell(name, MACHINE_SIGNALS.ejectSeed, null)));
}

export async function lookAtSeedData(state: PoolState): Promise<void> {
  const { record: pool, mustSeeSeedData } = state;
  if (!mustSeeSeedData || pool.deleting || pool.spec.nodes) return;
  state.mustSeeSeedData = false;
  const reading = readProxmoxLocally('Check the Secrets', (proxmox) => proxmox.checkSeedData(pool.spec.template.vm));
  pool.seedCheck = await reading.catch((error: unknown) => void explain(error));
}

/** A status is up to half a minute old, and a Node's longer, so Proxmox is asked just before a member goes down. */
export async function lookAtVms(state: PoolState): Promise<void> {
  const { record: pool } = state;
  noteSymptoms(pool, Date.now());
  const isInDoubt = !!pool.unconfirmed || pool.members.some(({ silence }) => silence);
  state.hasSeenVms = !pool.deleting && (state.mustSeeVms || isInDoubt || dueForHealing(pool, Date.now()).length > 0);
  state.mustSeeVms = false;
  if (!state.hasSeenVms) return;
  const [{ connection }, well] = [pool.spec.template.cluster, seeminglyWell(pool)];
  try {
    acceptSilences(
      pool,
      well.length > 0
        ? await readProxmox('See whether the members work', (proxmox) => proxmox.findSilent(connection, well))
        : {},
    );
  } catch (error) {
    pool.unconfirmed = explain(error);
  }
}

/** Starts or replaces the members that have been unhealthy for too long. Returns those that wait for a proof. */
export async function healMembers({ entity, record: pool, quota, hasSeenVms }: PoolState): Promise<Member[]> {
  const due = hasSeenVms && !pool.unconfirmed ? dueForHealing(pool, Date.now()).slice(0, quota) : [];
  pool.whyHealingWaits = pool.unconfirmed?.message;
  if (due.length === 0) return [];
  try {
    const { connection } = pool.spec.template.cluster;
    const { confirmed, whyNot } = await readProxmox('Confirm what is unhealthy', (proxmox) =>
      proxmox.confirmSymptoms(connection, pool.ref, due),
    );
    pool.whyHealingWaits = whyNot;
    const isProven = provenIn(pool);
    const unproven = confirmed.filter((member) => losesVm(member) && !isProven(member));
    if (unproven.length > 0) pool.whyHealingWaits = 'It stays until a successor can be built.';
    const healed = acceptHealing(
      pool,
      confirmed.filter((member) => !unproven.includes(member)),
      Date.now(),
    );
    if (healed.length > 0) noteAsker(pool, 'heal', HEALING);
    for (const { member, message } of healed) {
      const machine = {
        kind: 'machine',
        name: member.name,
        pool: pool.ref.name,
        host: member.status.host ?? undefined,
      } as const;
      entity.events.record({ event: 'Healed', message, needsPerson: true }, HEALING, machine);
    }
    return membersNamed(
      pool,
      unproven.map(({ name }) => name),
    );
  } catch (error) {
    pool.whyHealingWaits = explain(error).message;
    return [];
  }
}

export async function launchMembers(state: PoolState): Promise<void> {
  const { record: pool } = state;
  const batch = state.take(pool.members.filter(({ link }) => link.state !== 'running'));
  if (batch.length === 0) return;
  const { generation } = pool;
  const ready = isOrdinal(pool.spec) ? await prepareOrdinals(state, batch) : batch;
  const uuids = await drawUuids(ready.length);
  // A spec that came meanwhile may not be the one that these were planned for.
  if (pool.generation !== generation || wasReset()) return;
  const retiring = retiringIn(pool);
  await Promise.all(ready.map((member, index) => launch(state, member, uuids[index] as string, retiring)));
}

/** Returns those whose names are free. They get their addresses in order, so that the first member has the lowest. */
async function prepareOrdinals({ record: pool, inbox }: PoolState, members: Member[]): Promise<Member[]> {
  const { ref, spec } = pool;
  const taken = await findTakenNames(
    ref,
    members.map(({ name }) => name),
  );
  for (const { status } of members.filter(({ name }) => taken.includes(name))) Object.assign(status, NAME_TAKEN);
  const ready = members.filter(({ name }) => !taken.includes(name));
  const unleased = ready.filter(({ name, link }) => link.state === 'new' && !pool.leases?.[name]);
  if (spec.template.vm.addressSources && unleased.length > 0) {
    const machines = unleased.map(({ name }) => ({ ref: { ...ref, name } }));
    const outcomes = await askForAddresses(inbox, ref.source, spec.template, { machines, ahead: true });
    // One that gets none asks again by itself, and says why it waits.
    unleased.forEach(({ name }, index) => {
      const outcome = outcomes[index];
      if (outcome && 'leases' in outcome) (pool.leases ??= {})[name] = outcome.leases;
    });
  }
  return ready;
}

const NAME_TAKEN: Explained = {
  reason: 'AlreadyExists',
  message: 'A machine that is not a member has this name. Delete that machine, or give the pool another name.',
};

async function launch(state: PoolState, member: Member, uuid: string, retiring: number[]): Promise<void> {
  const input = memberInput(state.record, member, (member.uuid ??= uuid), retiring);
  member.link = runningLink();
  if (await startEntity(startOfMachine(input, Date.now()))) return;
  // Either an earlier run's member, which answers, or another's machine, which the next resync drops.
  await state.members.tell(member.name, SIGNALS.report, null);
  state.resync();
}

export async function changeMembers(
  { record: pool, members }: PoolState,
  { change, restart }: InPlacePlan,
): Promise<void> {
  const { cluster, ejectSeed, vm } = pool.spec.template;
  const update = { cluster, ejectSeed, template: { vm, revision: revisionOf(pool.spec) } };
  await Promise.all([
    ...restart.map(({ name, link }) => members.ask(name, link, 'restart', MACHINE_SIGNALS.restart, null)),
    ...change.map(({ name, link }) => members.ask(name, link, 'change', MACHINE_SIGNALS.update, update)),
  ]);
}

export async function tellTurns({ record: pool, members }: PoolState, turns: Turn[]): Promise<void> {
  const sending = turns.map(async ({ member, hold }) => {
    const { name, link, status } = member;
    const waitsBecause = hold && messageFor(pool, member, hold);
    if (!waitsBecause) await members.ask(name, link, 'turn', MACHINE_SIGNALS.turn, {});
    else if (status.reason === 'WaitingForPool' && status.message !== waitsBecause)
      await members.tell(name, MACHINE_SIGNALS.turn, { waitsBecause });
  });
  await Promise.all(sending);
}

export async function deleteMembers(state: PoolState, drained: Member[]): Promise<void> {
  const { deleting } = state.record;
  const sending = drained.map((member) => {
    const unprotect = deleting?.unprotect || leavingOf(member)?.unprotect;
    const request = { forget: deleting?.forget, unprotect, asOwner: true };
    const healing = leavingOf(member)?.isHealed ? HEALING : undefined;
    return onBehalfOf(healing, () => state.members.tell(member.name, SIGNALS.delete, request));
  });
  if ((await Promise.all(sending)).includes(false)) state.resync();
}
