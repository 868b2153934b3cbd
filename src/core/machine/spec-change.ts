import { canonicalJson } from '../digest.ts';
import { FILE_SOURCE, providerIdOf, type ObjectRef } from '../ids.ts';
import { vmMayExist } from './claim.ts';
import { changesBetween, differences, whyFixed, type FieldChange } from './field-changes.ts';
import type { MachineRecord } from './record.ts';
import type { MachineSpec, VmSpec } from './spec.ts';
import type { MachineStatus } from './status.ts';

export type SpecReview =
  | { verdict: 'unchanged' }
  /** `retry`: the change may cure a failure, so a failed or waiting machine tries again. */
  | { verdict: 'accepted'; retry: boolean }
  /** The VM takes it in place. */
  | { verdict: 'changes' }
  /** It could not change a VM, but the machine has lost its own, and builds another. */
  | { verdict: 'rebuilds' }
  | { verdict: 'refused'; fields: { field: string; why: string }[]; message: string };

/** What becomes of a spec offered to an existing machine. The command line asks first; the workflow decides. */
export function reviewSpec(record: MachineRecord, next: MachineSpec): SpecReview {
  if (canonicalJson(record.spec) === canonicalJson(next)) return { verdict: 'unchanged' };
  const vmFields = differences(record.spec.vm, next.vm, 'spec').map(({ field }) => field);
  const [ofVm, identity] = [fixedVmFields(record, vmFields), changedIdentity(record, next)];
  if (ofVm.length + identity.length === 0 && !movesBootDisk(record, next))
    return { verdict: 'accepted', retry: !record.status.built };
  if (hasLostVm(record) && next.cluster.name === record.spec.cluster.name) return { verdict: 'rebuilds' };
  const exists = (field: string): { field: string; why: string } => ({ field, why: 'the VM exists' });
  if (!takesChanges(record)) return refusal([...ofVm, ...identity].map(exists));
  const fixed = changesFor(record, next.vm).filter(({ cost }) => cost === 'new VM');
  const fields = [...fixed.map((one) => ({ field: one.field, why: whyFixed(one) })), ...identity.map(exists)];
  return fields.length > 0 ? refusal(fields) : { verdict: 'changes' };
}

/** From what the VM is known to have. An earlier change may have failed, and be taken back. */
export function changesFor({ spec, due, claim }: MachineRecord, next: VmSpec): FieldChange[] {
  return changesBetween(due.change?.earlier[0] ?? spec.vm, next, claim?.imageBytes, claim?.seedMtus);
}

/** Under Cluster API a spec is immutable. */
const takesChanges = ({ ref, owner, status, claim }: MachineRecord): boolean =>
  status.built && vmMayExist(claim) && (ref.source === FILE_SOURCE || owner?.pool !== undefined);

/** A pool rolls for another spec.storage. */
const takesOtherStorage = (record: MachineRecord): boolean => takesChanges(record) && !record.owner?.pool;

/** Whether spec.storage asks for a move in place, or takes back one that is not done. */
export function movesBootDisk(record: MachineRecord, { scheduling: { storage } }: MachineSpec): boolean {
  const { spec, claim, due } = record;
  if (!takesOtherStorage(record) || storage === spec.scheduling.storage) return false;
  return !!due.change?.movesBootDisk || (storage !== undefined && storage !== claim?.placement.storage);
}

function refusal(fixed: { field: string; why: string }[]): SpecReview {
  const fields = fixed.map(({ field, why }) => ({ field: manifestPath(field), why }));
  const message =
    `${fields.map(({ field }) => field).join(', ')} cannot change, because the VM exists. ` +
    'Restore the old value, or delete the machine and apply it again.';
  return { verdict: 'refused', fields, message };
}

const hasLostVm = ({ status, claim }: MachineRecord): boolean =>
  (status.phase === 'Failed' && status.reason === 'VmMissing') ||
  (status.built && claim !== undefined && !vmMayExist(claim));

/** A failed machine's half-made VM can be reconfigured, but not given another image or other disks. */
function fixedVmFields(record: MachineRecord, changed: string[]): string[] {
  if (record.status.built) return changed;
  if (!vmMayExist(record.claim)) return [];
  if (record.status.phase !== 'Failed') return changed;
  return changed.filter((path) => /^spec\.(image|addressSources|hardware\.(extraDisks|bios)|options\.pool)/.test(path));
}

/** Values that were written back, or that the manifest had before a migration, are no change. */
export function changedIdentity(record: MachineRecord, next: MachineSpec): string[] {
  const { claim, spec } = record;
  if (!vmMayExist(claim)) return [];
  const pins = [
    ['spec.node', next.scheduling.node, spec.scheduling.node, claim.placement.host],
    ['spec.vmID', next.scheduling.vmID, spec.scheduling.vmID, claim.placement.vmid],
    ['spec.storage', next.scheduling.storage, spec.scheduling.storage, claim.placement.storage],
    ['spec.providerID', next.providerID, spec.providerID, providerIdOf(claim.uuid)],
    ['the cluster name', next.cluster.name, spec.cluster.name, spec.cluster.name],
  ] as const;
  return pins
    .filter(([, wanted, before, actual]) => wanted !== undefined && wanted !== before && wanted !== actual)
    .map(([path]): string => path)
    .filter((path) => path !== 'spec.storage' || !takesOtherStorage(record));
}

export function missingFromCatalogue({ vm: { image }, cluster }: MachineSpec): string | undefined {
  if (!('name' in image)) return undefined;
  const { machineImages } = cluster;
  if (machineImages.some(({ name, version }) => name === image.name && version === image.version)) return undefined;
  const offered = machineImages.map(({ name, version }) => `${name} ${version}`).join(', ') || 'nothing';
  return `${image.name} ${image.version} is not in spec.machineImages of cluster ${cluster.name}, which has ${offered}. Add it there, or name another.`;
}

function manifestPath(path: string): string {
  if (path === 'spec.addressSources') return 'the annotation slipway/ip-pool';
  return path === 'spec.bootstrap' ? "the Machine's spec.bootstrap" : path;
}

/** Two machines on one VM would both run, until the deletion of either destroyed it. */
export function whyVmIsTaken(
  { providerID }: MachineSpec,
  others: (ObjectRef & Pick<MachineStatus, 'providerID'>)[],
): string | undefined {
  const holder = providerID && others.find((other) => other.providerID === providerID);
  if (!holder) return undefined;
  const { source, namespace, name } = holder;
  const cure =
    source === FILE_SOURCE
      ? `run \`slipway delete ${name} -n ${namespace} --forget\` first`
      : `remove it from cluster "${source}" first`;
  return `names the VM of machine ${namespace}/${name}. To keep that VM under another name, ${cure}.`;
}
