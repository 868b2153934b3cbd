// Keeps a Gardener Worker's machines as it asks, for as long as the Worker exists.
import { digestOf } from '../../core/digest.ts';
import { overridesProtection, PROTECTED } from '../../core/machine/deletion.ts';
import { isProtected } from '../../core/machine/spec.ts';
import { passOn } from '../../core/pool/owner.ts';
import { AWAITS_APPLY } from '../../core/reasons.ts';
import { SIGNALS, type DeleteRequest } from '../../core/signals.ts';
import { summarizePools, type PoolPlan } from '../../integrations/gardener/plan.ts';
import {
  newWorkerRecord,
  workerAfterReset,
  workerInputSchema,
  type WorkerInput,
  type WorkerRecord,
  withKnownImages,
  WORKER_APPLY_SIGNAL,
} from '../../integrations/gardener/record.ts';
import { runEntity, type EntityDefinition, type Next } from '../entity/entity.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { wasStartedByHand } from '../entity/run.ts';
import { restForPools, tendPools } from '../pool/owner.ts';
import { GARDENER_TIMING } from '../retries.ts';
import { followProtocol } from './protocol.ts';
import { WorkerState } from './state.ts';

const WORKER: EntityDefinition<WorkerInput, WorkerRecord> = {
  kind: 'worker',
  input: workerInputSchema,
  newRecord: (input) => ({ ...newWorkerRecord(input), awaitsApply: (input.spec && wasStartedByHand()) || undefined }),
  afterReset: workerAfterReset,
  begin(entity) {
    const { record } = entity;
    const worker = new WorkerState(entity);
    entity.onNews(SIGNALS.nudge);
    entity.onRequest(
      SIGNALS.retry,
      () => passOn(record, 'apply', 'retry'),
      () => (record.awaitsApply ? AWAITS_APPLY : undefined),
    );
    return record.spec ? followFile(worker) : followProtocol(worker);
  },
};

export const gardenerWorker = (input: WorkerInput | WorkerRecord): Promise<void> => runEntity(WORKER, input);

// A Worker of type `proxmox` from a file, with no Kubernetes at all.

function followFile(worker: WorkerState): () => Promise<Next> {
  listen(worker);
  return () => round(worker);
}

async function round(worker: WorkerState): Promise<Next> {
  const { entity, record } = worker;
  const { deletion, generation } = record;
  if (record.awaitsApply) {
    worker.show({ phase: 'Error', ...AWAITS_APPLY, type: 'proxmox', failed: true });
    return { restMs: GARDENER_TIMING.idle };
  }
  const spec = record.spec as PoolPlan;
  const plan = withKnownImages(spec, record);
  worker.planned(summarizePools(plan));
  const shortfall = await tendPools(worker, deletion ? [] : plan.pools);
  if (deletion && !shortfall) return 'gone';
  if (record.generation !== generation) return 'again';
  const { reason = null, message = null, stuck = false } = shortfall ?? {};
  entity.acknowledge();
  worker.show({
    phase: deletion ? 'Deleting' : stuck ? 'Error' : shortfall ? 'Processing' : 'Succeeded',
    ...{ reason, message, failed: stuck, type: 'proxmox', specDigest: digestOf(spec), attempt: generation },
  });
  return { restMs: shortfall ? restForPools(record) : GARDENER_TIMING.idle };
}

function listen(worker: WorkerState): void {
  const { entity, record } = worker;
  entity.onRequest(WORKER_APPLY_SIGNAL, ({ spec, adopt, secretsChanged, consent }) => {
    if (consent || digestOf(spec) !== digestOf(record.spec)) record.consent = consent;
    Object.assign(record, { spec, adopt, awaitsApply: undefined });
    passOn(record, 'apply');
    if (secretsChanged) passOn(record, 'secrets');
  });
  const remove = (request?: DeleteRequest | null): void => {
    const { forget, unprotect } = record.deletion ?? {};
    record.deletion = { forget: forget || request?.forget === true, unprotect: unprotect || request?.unprotect };
    record.awaitsApply = undefined;
  };
  entity.onRequest(SIGNALS.delete, remove, (request) => {
    const protects = record.spec?.pools.some(({ spec }) => isProtected(spec.template));
    return protects && !record.deletion && !overridesProtection(request) ? PROTECTED : undefined;
  });
  refuseOtherSignals('It takes `retry` and `delete`. To keep the VMs, send `delete` with {"forget": true}.');
}
