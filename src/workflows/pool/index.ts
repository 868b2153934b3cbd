// Keeps a number of machines on one template, for as long as the pool exists. Its members outlive any run of it.
// The decisions are pure functions in src/core/pool, where status.ts says what a pool waits for.
import { BEING_DELETED } from '../../core/machine/operations.ts';
import { acceptAutoscale, hasUnneeded, objectionToAutoscaling, removeUnneeded } from '../../core/pool/autoscaling.ts';
import { acceptInPlace, planInPlace } from '../../core/pool/in-place.ts';
import { mustSearch } from '../../core/pool/member-health.ts';
import { acceptPlan } from '../../core/pool/membership.ts';
import { finishDrains } from '../../core/pool/nodes.ts';
import { whyOutdated } from '../../core/pool/outdated.ts';
import { isLarge, withinPace } from '../../core/pool/pace.ts';
import { planPool, takesMemberDown } from '../../core/pool/plan.ts';
import { noteHold, takeTurns } from '../../core/pool/power.ts';
import type { PoolRecord } from '../../core/pool/record.ts';
import {
  acceptConnection,
  acceptDeletion,
  acceptReplace,
  acceptRetry,
  acceptScale,
  acceptSpec,
  cancelReplacements,
  newPoolRecord,
  objectionToCancellingIn,
  objectionToDeletion,
  objectionToReplacing,
  objectionToScaling,
  poolAfterReset,
} from '../../core/pool/requests.ts';
import { POOL_SIGNALS, poolInputSchema, type PoolInput } from '../../core/pool/spec.ts';
import { AWAITS_APPLY, type Explained } from '../../core/reasons.ts';
import { SIGNALS } from '../../core/signals.ts';
import { runEntity, type EntityDefinition, type Next } from '../entity/entity.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { wasReset, wasStartedByHand } from '../entity/run.ts';
import { lookAtGpus } from './gpus.ts';
import { proveSuccessorsOf, resumeProofs } from './proof.ts';
import { lookAtSpread } from './spread.ts';
import { PoolState } from './state.ts';
import {
  changeMembers,
  deleteMembers,
  ejectSeeds,
  findMembers,
  gatherReports,
  healMembers,
  launchMembers,
  lookAtGuests,
  lookAtNodes,
  lookAtSeedData,
  lookAtServers,
  lookAtVms,
  sendRetries,
  sendUpdates,
  tellTurns,
} from './steps.ts';
import { surveyVms } from './survey.ts';

const POOL: EntityDefinition<PoolInput, PoolRecord> = {
  kind: 'pool',
  input: poolInputSchema,
  newRecord: (input) => ({ ...newPoolRecord(input), awaitsApply: wasStartedByHand() || undefined }),
  afterReset: poolAfterReset,
  begin(entity) {
    const state = new PoolState(entity);
    listen(state);
    resumeProofs(state);
    return () => round(state);
  },
};

export const pool = (input: PoolInput | PoolRecord): Promise<void> => runEntity(POOL, input);

/** Handlers only change the record. A request also makes the pool check its members' workflows. */
function listen(state: PoolState): void {
  const { entity, record } = state;
  const onRequest: typeof entity.onRequest = (signal, accept, objection) =>
    entity.onRequest(
      signal,
      (data) => {
        accept(data);
        state.resync();
      },
      objection,
    );
  const untilApplied = (): Explained | undefined => (record.awaitsApply ? AWAITS_APPLY : undefined);
  const unlessDeleting = (): Explained | undefined => (record.deleting ? BEING_DELETED : undefined);

  onRequest(POOL_SIGNALS.apply, (applied) => acceptSpec(record, applied, Date.now()));
  onRequest(
    POOL_SIGNALS.scale,
    (request) => acceptScale(record, request),
    (request) => unlessDeleting() ?? untilApplied() ?? whyOutdated(record) ?? objectionToScaling(record, request),
  );
  entity.onRequest(
    POOL_SIGNALS.autoscale,
    (request) => acceptAutoscale(record, request, Date.now()),
    (request) => objectionToAutoscaling(record, request, Date.now()),
  );
  onRequest(
    POOL_SIGNALS.replace,
    (request) => acceptReplace(record, request ?? {}, Date.now()),
    (request) => objectionToReplacing(record, request ?? {}),
  );
  onRequest(
    POOL_SIGNALS.cancelReplace,
    (request) => cancelReplacements(record, request?.members),
    (request) => objectionToCancellingIn(record, request?.members),
  );
  onRequest(POOL_SIGNALS.pause, (paused) => (record.paused = paused || undefined), unlessDeleting);
  onRequest(SIGNALS.connection, (change) => acceptConnection(record, change));
  onRequest(SIGNALS.retry, () => acceptRetry(record, Date.now()), untilApplied);
  onRequest(
    SIGNALS.delete,
    (request) => acceptDeletion(record, request ?? {}),
    (request) => objectionToDeletion(record, request),
  );
  refuseOtherSignals(
    'It takes `retry`, `scale`, `replace`, `cancelReplace`, `pause` and `delete`. To keep the VMs, send `delete` with {"forget": true}.',
  );
}

async function round(state: PoolState): Promise<Next> {
  const { entity, record } = state;
  await gatherReports(state);
  const { generation } = record;
  const isCurrent = await surveyVms(state);
  if (!isCurrent) return record.generation === generation ? state.restAfter(state.show()) : 'again';
  await findMembers(state);
  await entity.endIfReset();
  if (record.awaitsApply) return state.restAfter(state.show());

  state.beginQuota();
  if (!(await sendUpdates(state))) return 'again';
  state.mustSeeVms ||= hasUnneeded(record);
  await lookAtGpus(record);
  await Promise.all([lookAtNodes(state), lookAtServers(state), lookAtSeedData(state), lookAtGuests(state)]);
  await lookAtVms(state);
  const ailing = await healMembers(state);
  await sendRetries(state);
  // What was read above may not hold for a request that has come since.
  if (record.generation !== generation || wasReset()) return 'again';

  removeUnneeded(record, Date.now());
  const plan = planPool(record, Date.now());
  // A report that came meanwhile may call for a member to go, and none goes on what was not looked at.
  if (!state.hasSeenVms && takesMemberDown(record, plan)) return state.lookAgain();
  acceptPlan(record, isLarge(record) ? withinPace(record, plan) : plan, Date.now());
  const turns = takeTurns(record, Date.now());
  noteHold(record, turns);
  if (plan.remove.length > 0) entity.wake();
  proveSuccessorsOf(state, [...new Set([...ailing, ...plan.unproven])]);
  const { restart, change } = planInPlace(record, Date.now());
  const inPlace = { restart: state.take(restart), change: state.take(change) };
  acceptInPlace(record, inPlace);
  const drained = state.take(finishDrains(record, Date.now(), state.quota));

  const gone = !!record.deleting && record.members.length === 0 && !state.isResyncDue && !mustSearch(record);
  const status = state.show(gone);
  record.isRolling = status.rolling;
  if (gone) return 'gone';
  await Promise.all([
    launchMembers(state),
    deleteMembers(state, drained),
    changeMembers(state, inPlace),
    tellTurns(state, turns),
    ejectSeeds(state),
  ]);
  if (state.hasNewNodeTasks || (status.phase === 'Ready' && (await lookAtSpread(record)))) entity.wake();
  return state.restAfter(status);
}
