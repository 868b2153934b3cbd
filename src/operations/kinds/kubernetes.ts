import { digestOf } from '../../core/digest.ts';
import { workflowIdOf } from '../../core/ids.ts';
import { keysOf, settingsOf } from '../../core/kubernetes/node.ts';
import {
  kubernetesStatusSchema,
  startOfKubernetes,
  type KubernetesRecord,
  type KubernetesStatus,
} from '../../core/kubernetes/record.ts';
import { KUBERNETES_SIGNALS, poolsOf, type KubernetesSpec } from '../../core/kubernetes/spec.ts';
import { skewOf } from '../../core/kubernetes/versions.ts';
import { differences } from '../../core/machine/field-changes.ts';
import { kindOf } from '../../core/reasons.ts';
import type { Entry } from '../../manifests/index.ts';
import type { Problem } from '../../manifests/problems.ts';
import { costing, fieldOfPool, kubernetesChanges } from './field-costs.ts';
import { NOTHING, type FileKind, type KindPlan, type PlanContext } from './kind.ts';
import { inlineSecretOf, machines } from './machine.ts';
import { checkNames, planOwnedPools, pools, staysScaledTo } from './pool.ts';

export const kubernetes: FileKind<KubernetesSpec, KubernetesStatus, KubernetesRecord> = {
  name: 'kubernetes',
  plural: 'kubernetes',
  workflowType: 'kubernetesCluster',
  statusSchema: kubernetesStatusSchema,
  blank: {
    ...{ cluster: '', version: '', api: '', templates: [], pools: [], warnings: [] },
    ...{ servers: { replicas: 0, available: 0 }, workers: { replicas: 0, available: 0 } },
  },
  clusterOf: ({ servers }) => servers.spec.template.cluster,
  isProtected: (spec) => poolsOf(spec).some((pool) => pools.isProtected(pool.spec)),
  entriesIn: (manifests) => manifests.kubernetes,
  applySignal: KUBERNETES_SIGNALS.apply,
  plan,
  start: ({ ref, spec }, { adopt, consent }) => startOfKubernetes({ ref, spec, consent, ...(adopt && { adopt }) }),
  ownerOf: () => undefined,
  stateOf({ phase, reason }, goal) {
    if (phase === 'Deleting') return kindOf(reason ?? '') === 'needsPerson' ? 'failed' : 'waiting';
    if (goal === 'gone') return 'waiting';
    return phase === 'Ready' ? 'done' : phase === 'Halted' ? 'failed' : 'waiting';
  },
  hasSomethingToRetry: ({ phase }) => phase !== 'Ready',
  secretsOf: (spec) => poolsOf(spec).flatMap((pool) => pools.secretsOf(pool.spec)),
  // Without its keys, a cluster whose VMs were only forgotten could never be taken over again.
  ownSecrets: (item) =>
    item.isDestroyed
      ? [keysOf(item), settingsOf(item), ...item.pools.map((name) => inlineSecretOf({ ...item, name }))]
      : [],
};

type Context = PlanContext<KubernetesStatus, KubernetesRecord>;

async function plan(entry: Entry<KubernetesSpec>, context: Context): Promise<KindPlan> {
  const { ref, spec, location } = entry;
  const { existing, adopt, findPoolVms } = context;
  const status = existing?.item;
  const mayDestroy = !!status && (status.specDigest !== digestOf(spec) || status.phase === 'Halted');
  const record = mayDestroy || findPoolVms ? await existing?.record() : undefined;
  const problems = [...(await checkPoolNames(entry, context)), ...(record ? checkChange(entry, record) : [])];
  if (problems.length > 0)
    return { ...NOTHING, problems, fields: record ? costing(kubernetesChanges(record.spec, spec, []), 'new VM') : [] };

  const members =
    mayDestroy || findPoolVms
      ? await planOwnedPools('kubernetes', ref, poolsOf(spec), record, context)
      : { machines: [] };
  const secretsChanged = !!status && kubernetes.secretsOf(spec).some((secret) => context.changes(secret));
  const isSent = mayDestroy || secretsChanged || (adopt && !!status);
  const scaled = status?.phase === 'Ready' ? await scaledPools(entry, record?.spec ?? spec, context) : [];
  const hasNewKeys = record && digestOf(record.spec.sshKeys) !== digestOf(spec.sshKeys);
  const message = 'reach only the nodes that are built from now on. For the others, use `slipway replace pool/NAME`.';
  return {
    ...{ problems, ...members, mayDestroy },
    notes: [
      ...(hasNewKeys ? [{ ...location, field: 'spec.sshKeys', message }] : []),
      ...scaled.map(({ name, replicas }) => ({ ...location, field: '', message: staysScaledTo(name, replicas) })),
    ],
    scaled: scaled.flatMap(({ name, replicas, applied }) =>
      differences(replicas, applied, `${fieldOfPool(spec, name)}.replicas`),
    ),
    fields: record ? kubernetesChanges(record.spec, spec, members.machines) : [],
    request: isSent ? { secretsChanged } : undefined,
    retries: isSent && status?.phase === 'Halted',
  };
}

/** The pools that a person has scaled, and whose count the file gives and does not change. */
async function scaledPools(
  { ref, spec, uncounted }: Entry<KubernetesSpec>,
  before: KubernetesSpec,
  context: Context,
): Promise<{ name: string; replicas: number; applied: number }[]> {
  const owned = (await context.others(pools)).filter(({ owner }) => owner === workflowIdOf('kubernetes', ref));
  return owned.flatMap(({ name, replicas, max }) => {
    if (max !== undefined) return [];
    const [applied, wanted] = [before, spec].map(
      (one) => poolsOf(one).find((pool) => pool.name === name)?.spec.replicas,
    );
    return applied === undefined || applied !== wanted || applied === replicas || uncounted?.includes(name)
      ? []
      : [{ name, replicas, applied }];
  });
}

async function checkPoolNames({ ref, spec, location }: Entry<KubernetesSpec>, context: Context): Promise<Problem[]> {
  const wanted = poolsOf(spec).map((pool) => ({ ref: { ...ref, name: pool.name }, spec: pool.spec, location }));
  const foreign = (await context.others(pools)).filter(
    ({ workflowId, owner }) =>
      owner !== workflowIdOf('kubernetes', ref) && wanted.some((pool) => workflowIdOf('pool', pool.ref) === workflowId),
  );
  const all = await context.others(machines);
  return [
    ...foreign.map(({ name }) => ({
      ...location,
      field: 'metadata.name',
      message: `needs the name of pool/${name}, which is not this cluster's. Rename one of the two.`,
    })),
    ...wanted.flatMap((pool) => checkNames(pool, all)),
  ];
}

function checkChange({ spec, location }: Entry<KubernetesSpec>, record: KubernetesRecord): Problem[] {
  const [was, is] = [record.spec, spec].map(({ servers }) => servers.spec.template.cluster.name);
  const skew = record.running && record.spec.version !== spec.version && skewOf(spec.version, record.running);
  return [
    ...differences(was, is, 'spec.cluster').map(({ field }) => ({
      ...location,
      field,
      message: `cannot change from ${was}. Make another cluster.`,
    })),
    ...(skew ? [{ ...location, field: 'spec.version', message: skew }] : []),
  ];
}
