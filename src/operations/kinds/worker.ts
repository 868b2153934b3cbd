import { digestOf } from '../../core/digest.ts';
import { workflowIdOf } from '../../core/ids.ts';

import { imageOf, summarizePools, type PoolPlan } from '../../integrations/gardener/plan.ts';
import {
  initialWorkerStatus,
  withKnownImages,
  WORKER_APPLY_SIGNAL,
  type WorkerInput,
  type WorkerRecord,
  type WorkerStatus,
} from '../../integrations/gardener/record.ts';
import type { Entry } from '../../manifests/index.ts';
import type { Problem } from '../../manifests/problems.ts';
import { workerChanges } from './field-costs.ts';
import type { FileKind, KindPlan, PlanContext } from './kind.ts';
import { awaitsRequest, planOwnedPools, pools } from './pool.ts';

/** One from Kubernetes has no `spec`, but is only ever listed and described. */
type FileRecord = WorkerRecord & { spec: PoolPlan };

export const workers: FileKind<PoolPlan, WorkerStatus, FileRecord> = {
  name: 'worker',
  plural: 'workers',
  workflowType: 'gardenerWorker',
  clusterOf: (plan) => plan.pools[0]?.spec.template.cluster,
  isProtected: (plan) => plan.pools.some(({ spec }) => pools.isProtected(spec)),
  entriesIn: (manifests) => manifests.workers,
  applySignal: WORKER_APPLY_SIGNAL,
  plan,
  start({ ref, spec }, { adopt, consent }) {
    const input: WorkerInput = { ref, spec, consent, ...(adopt && { adopt }) };
    const status: WorkerStatus = { ...initialWorkerStatus(), type: 'proxmox', specDigest: digestOf(spec) };
    const search = { phase: status.phase, reason: status.reason, namespace: ref.namespace };
    const workflowId = workflowIdOf('worker', ref);
    return {
      workflowType: 'gardenerWorker',
      workflowId,
      input,
      status,
      search,
      summary: `Gardener Worker ${ref.name}`,
    };
  },
  ownerOf: () => undefined,
  stateOf({ phase, failed }, goal) {
    if (goal === 'gone' && phase !== 'Deleting') return 'waiting';
    return failed ? 'failed' : phase === 'Succeeded' ? 'done' : 'waiting';
  },
  hasSomethingToRetry: ({ failed }) => failed,
  secretsOf: (plan) => plan.pools.flatMap(({ spec }) => pools.secretsOf(spec)),
  ownSecrets: () => [],
};

type Context = PlanContext<WorkerStatus, FileRecord>;

async function plan(entry: Entry<PoolPlan>, context: Context): Promise<KindPlan> {
  const { ref, spec } = entry;
  const { existing, adopt, findPoolVms } = context;
  const status = existing?.item;
  const mayDestroy =
    !!status && (status.specDigest !== digestOf(spec) || awaitsRequest(status) || (adopt && status.failed));
  const listsMachines = mayDestroy || !!findPoolVms;
  const record = listsMachines || !spec.pools.every(imageOf) ? await existing?.record() : undefined;
  const wanted = withKnownImages(spec, record);
  const members = listsMachines ? await planOwnedPools('worker', ref, wanted.pools, record, context) : { machines: [] };
  const secretsChanged = !!status && workers.secretsOf(spec).some((secret) => context.changes(secret));
  const isSent = mayDestroy || secretsChanged || (adopt && !!status);
  return {
    ...{ problems: missingImages({ ...entry, spec: wanted }), notes: [], ...members, summary: summarizePools(wanted) },
    fields: record ? workerChanges(record.spec, spec, members.machines) : [],
    request: isSent ? { secretsChanged } : undefined,
    retries: isSent && status?.failed,
    mayDestroy,
  };
}

const missingImages = ({ spec, location }: Entry<PoolPlan>): Problem[] =>
  spec.pools.flatMap((pool, index) => {
    const message = `${pool.image.name} ${pool.image.version} is not in the cloud profile's providerConfig.machineImages. Add it there, or name another.`;
    return imageOf(pool) ? [] : [{ ...location, field: `spec.pools[${index}].machineImage`, message }];
  });
