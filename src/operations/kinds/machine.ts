import type { SecretRef } from '../../core/connection.ts';
import { canonicalJson, digestOf } from '../../core/digest.ts';
import { isOutdated } from '../../core/machine/outdated.ts';
import { startOfMachine, type MachineRecord } from '../../core/machine/record.ts';
import { MACHINE_SIGNALS } from '../../core/machine/signals.ts';
import { missingFromCatalogue, reviewSpec, type SpecReview } from '../../core/machine/spec-change.ts';
import { isProtected, type MachineSpec } from '../../core/machine/spec.ts';
import { machineStatusSchema, stateOf, type MachineStatus } from '../../core/machine/status.ts';
import { namedDisksOf, volumeNameOf } from '../../core/machine/volumes.ts';
import type { Change } from '../../core/pool/preview.ts';
import type { Entry } from '../../manifests/index.ts';
import type { Problem } from '../../manifests/problems.ts';
import { newVmUuid } from '../../proxmox/vm/uuids.ts';
import { machineChanges } from './field-costs.ts';
import { NOTHING, type FileKind, type KindPlan, type PlanContext } from './kind.ts';

type Context = PlanContext<MachineStatus, MachineRecord>;

export const machines: FileKind<MachineSpec, MachineStatus, MachineRecord> = {
  name: 'machine',
  plural: 'machines',
  workflowType: 'machine',
  statusSchema: machineStatusSchema,
  blank: {
    ...{ cluster: '', host: null, vmid: null, storage: null, providerID: null, addresses: [], attempt: 0 },
    ...{ warnings: [], pool: null, built: false, since: 0 },
  },
  clusterOf: ({ cluster }) => cluster,
  isProtected,
  entriesIn: (manifests) => manifests.machines,
  applySignal: MACHINE_SIGNALS.apply,
  plan,
  start: ({ ref, spec }, { adopt }) =>
    startOfMachine({ ref, uuid: newVmUuid(), spec, ...(adopt && { adopt }) }, Date.now()),
  ownerOf: ({ pool }) => (pool ? `pool/${pool}` : undefined),
  stateOf,
  hasSomethingToRetry: ({ phase, failedOperation, stoppedOnRequest }) =>
    phase === 'Failed' || phase === 'Deleting' || !!failedOperation || (phase === 'Stopped' && !stoppedOnRequest),
  secretsOf,
  ownSecrets: (ref) => [inlineSecretOf(ref)],
};

function secretsOf({ cluster, vm }: MachineSpec): ReturnType<typeof machines.secretsOf> {
  const used = [cluster.connection.credentials, vm.bootstrap, vm.bootstrap?.placeholders?.kubeconfig, vm.cloudInit];
  return used.filter((ref) => ref !== undefined);
}

async function plan(entry: Entry<MachineSpec>, context: Context): Promise<KindPlan> {
  const { ref, spec } = entry;
  const { existing, adopt } = context;
  const toBuild: Change[] = spec.providerID || existing?.item.vmid ? [] : [{ ref, spec, action: 'create' }];
  if (!existing) return { ...NOTHING, problems: checkCatalogue(entry), machines: toBuild };

  const status = existing.item;
  if (adopt && (context.isOutdated || isOutdated(status))) {
    const machines: Change[] = spec.providerID ? [] : [{ ref, spec, action: 'create' }];
    return { ...NOTHING, machines, request: { secretsChanged: false }, retries: true, startsOver: true };
  }
  // Its spec is that of a VM that is gone, so nothing can be said of a change.
  if (isOutdated(status))
    return { ...NOTHING, problems: [{ ...entry.location, field: '', message: `${ref.name}: ${status.message}` }] };
  const specChanged = status.specDigest !== digestOf(spec);
  // What a change has yet to do is a difference too.
  const isMidChange = [status.operation, status.failedOperation].includes('change');
  const record = specChanged || isMidChange ? await existing.record() : undefined;
  const review = record && specChanged ? reviewSpec(record, spec) : undefined;
  const secretsChanged = secretsOf(spec).some((secret) => context.changes(secret));
  const isSent = specChanged || secretsChanged || (adopt && !status.built) || !!status.awaitsApply;
  return {
    problems: record && review ? checkChange(entry, record, review) : [],
    notes: status.built ? [...noteNewBootstrapData(entry, context), ...noteKeptVolumes(entry, record, review)] : [],
    applied: record?.spec,
    fields: record ? machineChanges(record, spec) : [],
    machines: toBuild,
    request: isSent ? { secretsChanged } : undefined,
    retries: isSent && status.phase === 'Failed' && (!status.built || review?.verdict === 'rebuilds'),
    changesVm: review?.verdict === 'changes',
  };
}

function checkChange(entry: Entry<MachineSpec>, record: MachineRecord, change: SpecReview): Problem[] {
  if (change.verdict === 'refused') {
    const { ref, location } = entry;
    const cure =
      record.status.built || record.status.phase === 'Failed'
        ? `Restore the old value, or get a new VM with \`slipway replace ${ref.name} -f ${location.file}\`.`
        : 'Apply it again once the machine runs.';
    return change.fields.map(({ field, why }) => ({
      ...location,
      field,
      message: `cannot change for ${ref.name}, because ${why}. ${cure}`,
    }));
  }
  const remembered = record.image && canonicalJson(record.spec.vm.image) === canonicalJson(entry.spec.vm.image);
  return remembered ? [] : checkCatalogue(entry);
}

export function checkCatalogue({ spec, location }: Entry<MachineSpec>): Problem[] {
  const message = missingFromCatalogue(spec);
  return message ? [{ ...location, field: 'spec.image', message }] : [];
}

function noteNewBootstrapData({ ref, spec, location }: Entry<MachineSpec>, context: Context): Problem[] {
  const { bootstrap } = spec.vm;
  if (!bootstrap || !context.overwrites(bootstrap)) return [];
  const message = `${ref.name} is built, so it keeps the bootstrap data that it booted with. The new content of Secret ${bootstrap.name} reaches only new machines.`;
  return [{ ...location, field: '', message }];
}

function noteKeptVolumes(
  { ref, spec, location }: Entry<MachineSpec>,
  record?: MachineRecord,
  review?: SpecReview,
): Problem[] {
  const had = record && review?.verdict === 'changes' ? namedDisksOf(record.spec.vm) : [];
  return had
    .filter(({ name }) => !namedDisksOf(spec.vm).some((disk) => disk.name === name))
    .map(({ name }) => volumeNameOf({ machine: ref.name, name }))
    .map((volume) => ({ ...location, field: '', message: `The volume ${volume} is unplugged from its VM, and kept.` }));
}

/** Where an object's inline `cloudInit` is kept. */
export function inlineSecretOf({ namespace, name }: SecretRef): SecretRef {
  return { namespace, name: `${name}_cloud-init` };
}
