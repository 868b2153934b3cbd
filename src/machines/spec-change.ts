import { canonicalJson } from '../model/digest.ts';
import { providerIdOf } from '../model/ids.ts';
import type { MachineSpec } from '../model/machine-spec.ts';
import { vmMayExist, type MachineRecord } from '../model/machine.ts';

export type SpecReview =
  | { verdict: 'unchanged' }
  /** `retry`: the change may cure a failure, so a failed or waiting machine tries again. */
  | { verdict: 'accepted'; retry: boolean }
  /** It could not change a VM, but the machine has lost its own, and builds another. */
  | { verdict: 'rebuilds' }
  | { verdict: 'refused'; fields: string[]; message: string };

/** What becomes of a spec offered to an existing machine. The command line asks first; the workflow decides. */
export function reviewSpec(record: MachineRecord, next: MachineSpec, mayRebuild = (): boolean => true): SpecReview {
  if (canonicalJson(record.spec) === canonicalJson(next)) return { verdict: 'unchanged' };
  const vmFields = changedPaths(record.spec.vm, next.vm, 'spec').map(manifestPath);
  const fixed = [...new Set([...fixedVmFields(record, vmFields), ...changedIdentity(record, next)])];
  if (fixed.length === 0) return { verdict: 'accepted', retry: !record.status.built };
  if (hasLostVm(record) && next.cluster.name === record.spec.cluster.name && mayRebuild())
    return { verdict: 'rebuilds' };
  const message =
    `${fixed.join(', ')} cannot change, because the VM exists. ` +
    'Restore the old value, or delete the machine and apply it again.';
  return { verdict: 'refused', fields: fixed, message };
}

const hasLostVm = ({ status, claim }: MachineRecord): boolean =>
  (status.phase === 'Failed' && status.reason === 'VmMissing') ||
  (status.built && claim !== undefined && !vmMayExist(claim));

/** A failed machine's half-made VM can be reconfigured, but not given another image or other disks. */
function fixedVmFields(record: MachineRecord, changed: string[]): string[] {
  if (record.status.built) return changed;
  if (!vmMayExist(record.claim)) return [];
  if (record.status.phase !== 'Failed') return changed;
  return changed.filter((path) => /^spec\.(image|hardware\.(extraDisks|bios)|options\.pool)/.test(path));
}

/** Values that were written back, or that the manifest had before a migration, are no change. */
function changedIdentity(record: MachineRecord, next: MachineSpec): string[] {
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
    .map(([path]) => path);
}

export function missingFromCatalogue({ vm: { image }, cluster }: MachineSpec): string | undefined {
  if (!('name' in image)) return undefined;
  const { machineImages } = cluster;
  if (machineImages.some(({ name, version }) => name === image.name && version === image.version)) return undefined;
  const offered = machineImages.map(({ name, version }) => `${name} ${version}`).join(', ') || 'nothing';
  return `${image.name} ${image.version} is not in spec.machineImages of cluster ${cluster.name}, which has ${offered}. Add it there, or name another.`;
}

function manifestPath(path: string): string {
  if (path.startsWith('spec.bootstrap')) return "the Machine's spec.bootstrap";
  return path.startsWith('spec.cloudInit') ? 'spec.cloudInit' : path;
}

function changedPaths(before: unknown, after: unknown, path: string): string[] {
  if (!isMapping(before) || !isMapping(after)) return canonicalJson(before) === canonicalJson(after) ? [] : [path];
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].flatMap((key) => changedPaths(before[key], after[key], `${path}.${key}`));
}

const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
