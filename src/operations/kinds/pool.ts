import { digestOf } from '../../core/digest.ts';
import { parseWorkflowId, workflowIdOf, type EntityKind, type ObjectRef } from '../../core/ids.ts';
import { differences } from '../../core/machine/field-changes.ts';
import { missingFromCatalogue } from '../../core/machine/spec-change.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import { namesGiven } from '../../core/machine/volumes.ts';
import { ordinalOf } from '../../core/pool/names.ts';
import { acceptFindings } from '../../core/pool/outdated.ts';
import type { PoolOwnerRecord } from '../../core/pool/owner.ts';
import { lossesIn, previewPool, previewRemoval, type Change } from '../../core/pool/preview.ts';
import { poolStatusSchema, startOfPool, type PoolRecord, type PoolStatus } from '../../core/pool/record.ts';
import { POOL_SIGNALS, type PoolInput, type PoolSpec } from '../../core/pool/spec.ts';
import { kindOf } from '../../core/reasons.ts';
import type { Entry } from '../../manifests/index.ts';
import type { Problem } from '../../manifests/problems.ts';
import { poolChanges } from './field-costs.ts';
import {
  NOTHING,
  type FileKind,
  type Goal,
  type Item,
  type KindPlan,
  type PlanContext,
  type State,
  type Status,
} from './kind.ts';
import { inlineSecretOf, machines } from './machine.ts';

type Context = PlanContext<PoolStatus, PoolRecord>;

export const pools: FileKind<PoolSpec, PoolStatus, PoolRecord> = {
  name: 'pool',
  plural: 'pools',
  workflowType: 'pool',
  statusSchema: poolStatusSchema,
  blank: {
    ...{ cluster: '', replicas: 0, current: 0, updated: 0, available: 0, addressed: 0 },
    ...{ attempt: 0, owner: null, warnings: [] },
  },
  clusterOf: ({ template }) => template.cluster,
  isProtected: ({ template }) => machines.isProtected(template),
  entriesIn: (manifests) => manifests.pools,
  applySignal: POOL_SIGNALS.apply,
  plan,
  start: ({ ref, spec }, { adopt, consent }) => startOfPool({ ref, spec, consent, ...(adopt && { adopt }) }),
  ownerOf,
  stateOf,
  hasSomethingToRetry: ({ phase }) => phase !== 'Ready',
  secretsOf: ({ template, kubeconfig }) => [...machines.secretsOf(template), ...(kubeconfig ? [kubeconfig] : [])],
  ownSecrets: (ref) => [inlineSecretOf(ref)],
};

function ownerOf({ owner }: PoolStatus): string | undefined {
  const id = parseWorkflowId(owner ?? '');
  return id && `${id.kind}/${id.name}`;
}

function stateOf({ phase, reason, addressed, replicas }: PoolStatus, goal: Goal | 'gone'): State {
  if (phase === 'Deleting') return kindOf(reason ?? '') === 'needsPerson' ? 'failed' : 'waiting';
  if (goal === 'gone') return 'waiting';
  if (phase === 'Ready') return goal === 'running' || addressed === replicas ? 'done' : 'waiting';
  return phase === 'Halted' ? 'failed' : 'waiting';
}

async function plan(entry: Entry<PoolSpec>, context: Context): Promise<KindPlan> {
  const { ref, spec } = entry;
  const { existing, adopt, findPoolVms } = context;
  const namesakes = spec.naming ? checkNames(entry, await context.others(machines)) : [];
  if (namesakes.length > 0) return { ...NOTHING, problems: namesakes };
  if (!existing) {
    // The members of a pool whose workflow was ended still know what their image resolved to.
    const isMember = (machine: Item<MachineStatus>): boolean =>
      machine.namespace === ref.namespace && machine.pool === ref.name;
    const problems = checkCatalogue(entry);
    const isKnown = problems.length > 0 && (await context.others(machines)).some(isMember);
    return {
      ...NOTHING,
      problems: isKnown ? [] : problems,
      machines: findPoolVms ? await planMembers(entry, undefined, context) : [],
    };
  }

  const status = existing.item;
  const specChanged = status.specDigest !== digestOf(spec);
  const mayDestroy = specChanged || awaitsRequest(status) || (adopt && status.phase !== 'Ready');
  const record = mayDestroy || findPoolVms ? await existing.record() : undefined;
  const findings = adopt && record?.searched ? await context.surveyPool?.(record) : undefined;
  if (record && findings) acceptFindings(record, findings);
  const members = record ? await planMembers(entry, record, context) : [];
  const secretsChanged = pools.secretsOf(spec).some((secret) => context.changes(secret));
  // A pool that is `Ready` may have yet to notice that its record is outdated.
  const isSent = mayDestroy || secretsChanged || adopt;
  return {
    problems:
      record && specChanged
        ? [...checkChange(entry, record), ...(lossesIn(members).length > 0 ? checkNoNaming(entry, record) : [])]
        : [],
    notes: notesOn(entry, context, status, record?.spec ?? spec),
    applied: record?.spec,
    scaled: entry.keepsCount ? [] : differences(status.replicas, (record?.spec ?? spec).replicas, 'spec.replicas'),
    fields: record ? poolChanges(record.spec, spec, members) : [],
    machines: members,
    request: isSent ? { secretsChanged } : undefined,
    retries: isSent && status.phase === 'Halted',
    mayDestroy,
  };
}

/** Then even a request that changes nothing has something to tell it. */
export const awaitsRequest = ({ phase, reason }: Status): boolean =>
  phase !== 'Deleting' && ['WasReset', 'NeedsConsent', 'Protected', 'LocalData'].includes(reason ?? '');

export const holdsServers = (item: Item | undefined): boolean =>
  (item as Item<PoolStatus> | undefined)?.role === 'server';

function checkChange(entry: Entry<PoolSpec>, record: PoolRecord): Problem[] {
  const { cluster, vm } = entry.spec.template;
  const { name } = record.spec.template.cluster;
  if (cluster.name === name) return record.images[digestOf(vm.image)] ? [] : checkCatalogue(entry);
  const message = `cannot change from ${name}, since the members' VMs carry it. Make a pool of another name.`;
  return [{ ...entry.location, field: 'spec.clusterName', message }];
}

/** For a request that destroys members. A member must have heard of a disk's name before it can keep that disk. */
export function checkNoNaming({ spec, location }: Entry<PoolSpec>, record: PoolRecord): Problem[] {
  return namesGiven(record.spec.template.vm, spec.template.vm).map((name) => ({
    ...location,
    field: 'spec.template.spec.infrastructureRef',
    message: `names the disk ${name} and destroys members, whose disks would go before they have that name. Apply the name alone first.`,
  }));
}

export function checkNames({ ref, location }: Entry<PoolSpec>, others: Item<MachineStatus>[]): Problem[] {
  return others
    .filter(
      ({ namespace, name, pool }) => namespace === ref.namespace && pool !== ref.name && ordinalOf(ref.name, name),
    )
    .map(({ name }) => ({
      ...location,
      field: 'metadata.name',
      message: `would give a member the name of machine ${name}. Rename the pool, or delete that machine.`,
    }));
}

function checkCatalogue({ spec, location }: Entry<PoolSpec>): Problem[] {
  const message = missingFromCatalogue(spec.template);
  return message ? [{ ...location, field: 'spec.template.spec.infrastructureRef', message }] : [];
}

export const staysScaledTo = (name: string, replicas: number): string =>
  `pool/${name} was scaled to ${replicas}, and stays so until spec.replicas changes.`;

function notesOn(entry: Entry<PoolSpec>, context: Context, status: PoolStatus, before: PoolSpec): Problem[] {
  const { ref, spec, location, keepsCount } = entry;
  const { bootstrap } = spec.template.vm;
  const staysScaled = !keepsCount && spec.replicas === before.replicas && status.replicas !== spec.replicas;
  const newData = bootstrap && bootstrap.name === before.template.vm.bootstrap?.name && context.overwrites(bootstrap);
  const messages = [
    staysScaled && staysScaledTo(ref.name, status.replicas),
    newData &&
      `The new content of Secret ${bootstrap.name} reaches only new members. To roll the pool, run \`slipway replace pool/${ref.name}\`.`,
  ];
  return messages.flatMap((message) => (message ? [{ ...location, field: '', message }] : []));
}

async function planMembers(
  input: PoolInput,
  record: PoolRecord | undefined,
  { findPoolVms }: Pick<Context, 'findPoolVms'>,
): Promise<Change[]> {
  return previewPool(input, record, Date.now(), record?.searched ? [] : await findPoolVms?.(input));
}

/** For an owner of pools: what its pools would do, and which of them it would delete. */
export async function planOwnedPools(
  kind: EntityKind,
  ref: ObjectRef,
  wanted: { name: string; spec: PoolSpec }[],
  record: PoolOwnerRecord | undefined,
  context: Pick<Context, 'others' | 'poolRecord' | 'findPoolVms'>,
): Promise<Pick<KindPlan, 'machines' | 'droppedPools'>> {
  const listed = (await context.others(pools)).filter(({ owner }) => owner === workflowIdOf(kind, ref));
  const owned = new Set([...Object.keys(record?.pools ?? {}), ...listed.map(({ name }) => name)]);
  const droppedPools = [...owned].filter((name) => !wanted.some((pool) => pool.name === name));
  const changes = await Promise.all([
    ...wanted.map(async ({ name, spec }) =>
      planMembers({ ref: { ...ref, name }, spec }, await context.poolRecord({ ...ref, name }), context),
    ),
    ...droppedPools.map(async (name) => {
      const pool = await context.poolRecord({ ...ref, name });
      return pool ? previewRemoval(pool, !!record?.consent?.pools?.includes(name), Date.now()) : [];
    }),
  ]);
  return { machines: changes.flat(), droppedPools };
}
