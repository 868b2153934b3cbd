// What differs between two specs of one object, and what that costs. A pool's costs follow from its members' plan.
import { poolsOf, rangesOf, type KubernetesSpec } from '../../core/kubernetes/spec.ts';
import { changesBetween, differences, type Cost, type FieldChange } from '../../core/machine/field-changes.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import { changedIdentity, changesFor } from '../../core/machine/spec-change.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import { lossesIn, type Change } from '../../core/pool/preview.ts';
import type { PoolSpec } from '../../core/pool/spec.ts';
import type { PoolPlan } from '../../integrations/gardener/plan.ts';

/** Besides the VM's own fields, these can cost members their VMs. */
const ROLLS = /^spec\.(version$|naming$|zones|template\.(node|storage|hosts)$)/;

export const costing = (found: Omit<FieldChange, 'cost'>[], cost: Cost): FieldChange[] =>
  found.map((one) => ({ ...one, cost }));

const besidesVm = ({ vm: _vm, scheduling, cluster, ...rest }: MachineSpec): object => ({
  ...rest,
  ...scheduling,
  cluster,
});

/** Pools are matched by name, since their order means nothing. */
export function workerChanges(plan: PoolPlan, next: PoolPlan, preview: Change[]): FieldChange[] {
  const names = new Set([...plan.pools, ...next.pools].map(({ pool }) => pool));
  return [...names].flatMap((name): FieldChange[] => {
    const [was, is] = [plan, next].map(({ pools }) => pools.find(({ pool }) => pool === name));
    const field = `pools.${name}`;
    if (!was || !is) return [{ field, old: was?.bounds, new: is?.bounds, cost: 'new VM' }];
    const own = preview.filter(({ pool }) => pool === is.name);
    const ofSpec = poolChanges(was.spec, is.spec, own).map((one) => ({ ...one, field: `${field}.${one.field}` }));
    return [...costing(differences(was.bounds, is.bounds, field), 'live'), ...ofSpec];
  });
}

/** The fields are named as in the manifest. What follows from another field, in every pool, is left out. */
export function kubernetesChanges(spec: KubernetesSpec, next: KubernetesSpec, preview: Change[]): FieldChange[] {
  const rolls = preview.some(({ loss }) => loss?.isReplaced);

  const ofCluster = differences(ownFieldsOf(spec), ownFieldsOf(next), 'spec').map((change): FieldChange => ({
    ...change,
    cost: (rolls ? /^spec\.(version|mirror|network)/ : /^spec\.network\.(?!addresses)/).test(change.field)
      ? 'new VM'
      : 'live',
  }));
  const names = new Set([spec, next].flatMap(poolsOf).map(({ name }) => name));
  const ofPools = [...names].flatMap((name): FieldChange[] => {
    const [was, is] = [spec, next].map((one) => poolsOf(one).find((pool) => pool.name === name)?.spec);
    const path = fieldOfPool(spec, name);
    if (!was || !is)
      return [{ field: `${path}.replicas`, old: was?.replicas, new: is?.replicas, cost: is ? 'live' : 'new VM' }];
    const changes = poolChanges(
      was,
      is,
      preview.filter(({ pool }) => pool === name),
    ).filter(
      ({ field }) =>
        !/\.(kubeadm\.|controlPlaneHost$|ipPools\[0\]\.ranges)/.test(field) &&
        !(is.autoscaling && field === 'spec.replicas'),
    );
    return changes.map(({ field, ...change }) => ({
      ...change,
      field: path + AS_IN_A_CLUSTER.reduce((text, [from, to]) => text.replace(from, to), field),
    }));
  });
  return [...ofCluster, ...ofPools];
}

function ownFieldsOf(spec: KubernetesSpec): object {
  const { version, network, sshKeys, addons, backups, servers } = spec;
  const ranges = rangesOf(spec).map((range) => range.join('-'));
  return {
    version,
    network: { ...network, addresses: ranges.join(', ') || undefined },
    sshKeys,
    addons: Object.fromEntries(addons.map(({ file, check }) => [file, `content ${check}`])),
    backups,
    scaleDownAfterSeconds: spec.scaleDownAfterSeconds,
    mirror: servers.spec.template.vm.kubeadm?.mirror,
  };
}

const AS_IN_A_CLUSTER: [RegExp, string][] = [
  [/^spec\.version$/, '.network'],
  [/^template\.spec|^spec\.template/, '.machine'],
  [/^spec(\.nodes|\.autoscaling(?=\.))?/, ''],
  [/^members$/, '.members'],
];

/** A pool that rolls gives each member a new VM, whatever has changed in its template. One that is taken back gives none. */
export function poolChanges(spec: PoolSpec, next: PoolSpec, preview: Change[]): FieldChange[] {
  const rolls = preview.some(({ loss }) => loss?.isReplaced);
  const ofVm = changesBetween(spec.template.vm, next.template.vm).map(({ field, cost, ...values }): FieldChange => {
    const inPlace = next.update && cost === 'restart' ? cost : 'live';
    return { field: `template.${field}`, ...values, cost: rolls ? 'new VM' : inPlace };
  });
  const flat = ({ template, revision, ...rest }: PoolSpec): object => ({
    ...rest,
    version: revision,
    template: besidesVm(template),
  });
  const others = differences(flat(spec), flat(next), 'spec').map((change): FieldChange => ({
    ...change,
    cost: rolls && ROLLS.test(change.field) ? 'new VM' : 'live',
  }));
  if (ofVm.length + others.length > 0) return [...ofVm, ...others];
  // The spec is applied, and the pool waits for consent to go on.
  const waiting = lossesIn(preview).map(({ ref }) => ref.name);
  return waiting.length > 0 ? [{ field: 'members', old: waiting, cost: 'new VM' }] : [];
}

/** A machine that has no VM yet, or one that is stopped, takes everything at once. */
export function machineChanges(record: MachineRecord, next: MachineSpec): FieldChange[] {
  const { built, phase } = record.status;
  const fixed = changedIdentity(record, next);
  const ofVm = changesFor(record, next.vm).map((change): FieldChange => {
    const isFree = (!built && record.claim?.stage !== 'seen') || (change.cost === 'restart' && phase !== 'Running');
    return isFree ? { ...change, cost: 'live' } : change;
  });
  const others = differences(besidesVm(record.spec), besidesVm(next), 'spec').map((change): FieldChange => {
    const isFixed = fixed.includes(change.field === 'spec.cluster.name' ? 'the cluster name' : change.field);
    return { ...change, cost: isFixed ? 'new VM' : 'live' };
  });
  return [...ofVm, ...others];
}

export const fieldOfPool = ({ servers }: KubernetesSpec, pool: string): string =>
  pool === servers.name ? 'spec.controlPlane' : `spec.pools.${pool.slice(servers.name.length - 'cp'.length)}`;
