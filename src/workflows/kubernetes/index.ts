// Keeps a Kubernetes cluster as its spec asks, for as long as it exists. Its pools build, roll and heal the nodes.
import { digestOf } from '../../core/digest.ts';
import { learnFromPools, wantedPools, type Held } from '../../core/kubernetes/pools.ts';
import { kubernetesAfterReset, newKubernetesRecord, type KubernetesRecord } from '../../core/kubernetes/record.ts';
import { noServersLeft } from '../../core/kubernetes/sight.ts';
import {
  KUBERNETES_SIGNALS,
  kubernetesInputSchema,
  poolsOf,
  type KubernetesInput,
} from '../../core/kubernetes/spec.ts';
import { overridesProtection, PROTECTED } from '../../core/machine/deletion.ts';
import { BEING_DELETED } from '../../core/machine/operations.ts';
import { isProtected } from '../../core/machine/spec.ts';
import { passOn, type Shortfall } from '../../core/pool/owner.ts';
import { AWAITS_APPLY, type Explained } from '../../core/reasons.ts';
import { SIGNALS } from '../../core/signals.ts';
import { runEntity, type EntityDefinition, type Next } from '../entity/entity.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { wasStartedByHand } from '../entity/run.ts';
import { tendPools } from '../pool/owner.ts';
import { backUpIfDue, beginRestore, bringWorkersBack } from './backups.ts';
import { KubernetesState, shortfallOf } from './state.ts';
import {
  applyAddons,
  clearVersion,
  dismantle,
  findLife,
  keepAutoscaler,
  look,
  passPauseOn,
  waitForDns,
} from './steps.ts';
import { bakeTemplates, removeOldTemplates } from './templates.ts';

const KUBERNETES: EntityDefinition<KubernetesInput, KubernetesRecord> = {
  kind: 'kubernetes',
  input: kubernetesInputSchema,
  newRecord: (input) => ({ ...newKubernetesRecord(input), awaitsApply: wasStartedByHand() || undefined }),
  afterReset: kubernetesAfterReset,
  begin(entity) {
    const cluster = new KubernetesState(entity);
    listen(cluster);
    return () => round(cluster);
  },
};

export const kubernetesCluster = (input: KubernetesInput | KubernetesRecord): Promise<void> =>
  runEntity(KUBERNETES, input);

async function round(cluster: KubernetesState): Promise<Next> {
  const { record } = cluster;
  if (record.awaitsApply) return cluster.conclude({ ...AWAITS_APPLY, stuck: true });
  const { generation, deletion } = record;
  const shortfall = await (deletion ? dismantle(cluster) : converge(cluster)).catch(shortfallOf);
  if (record.generation !== generation) return 'again';
  const next = cluster.conclude(shortfall);
  return deletion && !shortfall ? 'gone' : next;
}

/** Returns what the cluster still lacks. */
async function converge(cluster: KubernetesState): Promise<Shortfall | undefined> {
  const { record } = cluster;
  const { generation } = record;
  learnFromPools(record);
  // A server's seed is made by what the status says of the founder.
  cluster.showFounder();
  await passPauseOn(cluster);
  if (!record.life) await findLife(cluster);
  if (record.restore) await beginRestore(cluster);
  const outage = await look(cluster);

  async function keepPools(held: Held): Promise<Shortfall | undefined> {
    // What was checked above does not hold for a request that has come since.
    return record.generation === generation ? tendPools(cluster, wantedPools(record, held)) : undefined;
  }

  if (record.life?.is === 'lost') return keepPools('servers').then(() => noServersLeft(record, cluster.sight));
  if (record.life?.is === 'founding') return bakeTemplates(cluster) ?? keepPools('workers');

  const obstacle = await clearVersion(cluster, () => bakeTemplates(cluster)).catch(shortfallOf);
  await bringWorkersBack(cluster);
  const addons = await applyAddons(cluster).catch(shortfallOf);
  const autoscaler = await keepAutoscaler(cluster).catch(shortfallOf);
  const pools = await keepPools(obstacle ? 'all' : cluster.hasOldServers ? 'workers' : 'none');
  const shortfall = outage ?? obstacle ?? pools ?? addons ?? autoscaler ?? waitForDns(cluster);
  await backUpIfDue(cluster, shortfall);
  if (!shortfall && record.generation === generation) await removeOldTemplates(cluster);
  return shortfall;
}

/** Handlers only change the record. */
function listen(cluster: KubernetesState): void {
  const { entity, record } = cluster;
  const unlessBusy = (): Explained | undefined =>
    record.deletion ? BEING_DELETED : record.awaitsApply ? AWAITS_APPLY : undefined;
  const retry = (): void => {
    cluster.forgetFailures();
    passOn(record, 'apply', 'retry');
  };

  entity.onRequest(
    KUBERNETES_SIGNALS.apply,
    ({ spec, adopt, secretsChanged, consent }) => {
      if (consent || digestOf(spec) !== digestOf(record.spec)) record.consent = consent;
      Object.assign(record, { spec, adopt, awaitsApply: undefined });
      passOn(record, 'apply', ...(secretsChanged ? (['secrets'] as const) : []));
      if (cluster.status.phase === 'Halted') retry();
    },
    () => (record.deletion ? BEING_DELETED : undefined),
  );
  entity.onRequest(SIGNALS.connection, ({ connection }) => {
    for (const { spec } of poolsOf(record.spec)) spec.template.cluster.connection = connection;
    cluster.forgetFailures();
  });
  entity.onRequest(SIGNALS.retry, retry, () => (record.awaitsApply ? AWAITS_APPLY : undefined));
  entity.onRequest(KUBERNETES_SIGNALS.pause, (paused) => (record.paused = paused || undefined), unlessBusy);
  entity.onRequest(KUBERNETES_SIGNALS.backup, () => (record.wantsBackup = true), unlessBusy);
  entity.onRequest(KUBERNETES_SIGNALS.restore, (restore) => (record.restore = restore), unlessBusy);
  entity.onRequest(
    SIGNALS.delete,
    (request) => {
      const { forget = false, unprotect } = record.deletion ?? {};
      // Nothing is drained, since the pods have nowhere to go.
      record.deletion = {
        forget: forget || !!request?.forget,
        unprotect: unprotect || request?.unprotect,
        disrupt: true,
      };
      record.awaitsApply = undefined;
    },
    (request) => {
      const protects = poolsOf(record.spec).some(({ spec }) => isProtected(spec.template));
      return protects && !record.deletion && !overridesProtection(request) ? PROTECTED : undefined;
    },
  );
  entity.onNews(SIGNALS.transfer, (progress) => cluster.noteBakeProgress(progress));
  refuseOtherSignals(
    'It takes `retry`, `pause`, `backup`, `restore` and `delete`. To keep the VMs, send `delete` with {"forget": true}.',
  );
}
