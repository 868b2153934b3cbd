import { randomUUID } from 'node:crypto';
import type { Problem } from '../../manifests/index.ts';
import type { Entry } from '../../manifests/reader.ts';
import { canonicalJson, digestOf } from '../../model/digest.ts';
import type { MachineSpec } from '../../model/machine-spec.ts';
import {
  initialStatus,
  type MachineInput,
  type MachineRecord,
  type MachineSignals,
  type MachineStatus,
} from '../../model/machine.ts';
import { kindOf } from '../../model/reasons.ts';
import { reviewSpec } from '../../machines/spec-change.ts';
import { laterThan, type FileKind, type Goal, type Review, type ReviewContext, type State } from './kind.ts';

type Context = ReviewContext<MachineStatus, MachineRecord>;

export const addressesOf = ({ addresses }: MachineStatus): string[] =>
  addresses.filter(({ type }) => type === 'InternalIP').map(({ address }) => address);

export const machines: FileKind<MachineSpec, MachineStatus, MachineRecord> = {
  name: 'machine',
  plural: 'machines',
  workflowType: 'machine',
  entriesIn: (manifests) => manifests.machines,
  review,
  start({ ref, spec }, { adopt }) {
    const input: MachineInput = { ref, uuid: randomUUID(), spec, ...(adopt && { adopt }) };
    const status = initialStatus(input, digestOf(spec), Date.now());
    const search = { phase: status.phase, reason: status.reason, cluster: status.cluster, namespace: ref.namespace };
    return { input, status, search, summary: `Machine ${ref.name} of cluster ${spec.cluster.name}` };
  },
  preview: ({ ref, spec }, existing) =>
    Promise.resolve({ changes: spec.providerID || existing?.vmid ? [] : [{ ref, spec, action: 'create' }] }),
  ownerOf: ({ pool }) => (pool ? `pool/${pool}` : undefined),
  stateOf,
  afterRetry: (status) => (['Failed', 'Stopped', 'Deleting'].includes(status.phase) ? laterThan(status) : undefined),
  secretsOf,
  ownSecrets: ({ namespace, name }) => [{ namespace, name: `${name}_cloud-init` }],
};

function secretsOf({ cluster, vm }: MachineSpec): ReturnType<typeof machines.secretsOf> {
  const used = [cluster.connection.credentials, vm.bootstrap, vm.bootstrap?.placeholders?.kubeconfig, vm.cloudInit];
  return used.filter((ref) => ref !== undefined);
}

function stateOf(status: MachineStatus, goal: Goal | 'gone'): State {
  const { phase, reason } = status;
  const needsPerson = reason !== null && kindOf(reason) === 'needsPerson';
  if (phase === 'Deleting') return needsPerson ? 'failed' : 'waiting';
  if (goal === 'gone') return 'waiting';
  if (phase === 'Running') return goal === 'running' || addressesOf(status).length > 0 ? 'done' : 'waiting';
  return phase === 'Failed' || phase === 'Stopped' || (phase === 'Unknown' && needsPerson) ? 'failed' : 'waiting';
}

async function review(entry: Entry<MachineSpec>, context: Context): Promise<Review<MachineStatus>> {
  const { spec } = entry;
  const { existing, adopt } = context;
  if (!existing) return { problems: checkCatalogue(entry), notes: [] };

  const status = existing.item;
  const specChanged = status.specDigest !== digestOf(spec);
  const problems = specChanged ? checkChange(entry, await existing.record()) : [];
  const secretsChanged = secretsOf(spec).some((ref) => context.changes(ref));
  const notes = status.built ? noteNewBootstrapData(entry, context) : [];
  if (!specChanged && !secretsChanged && !(adopt && !status.built)) return { problems, notes };

  const signal: MachineSignals['apply'][0] = { spec, adopt, secretsChanged };
  const retrying = status.phase === 'Failed' && !status.built ? laterThan(status) : undefined;
  return { problems, notes, signal, retrying };
}

function checkChange(entry: Entry<MachineSpec>, record: MachineRecord): Problem[] {
  const change = reviewSpec(record, entry.spec);
  if (change.verdict === 'refused') {
    const message = `cannot change, because the VM of ${entry.ref.name} exists. Restore the old value, or delete the machine and apply it again.`;
    return change.fields.map((field) => ({ ...entry.location, field, message }));
  }
  const remembered = record.image && canonicalJson(record.spec.vm.image) === canonicalJson(entry.spec.vm.image);
  return remembered ? [] : checkCatalogue(entry);
}

function checkCatalogue({ spec, location }: Entry<MachineSpec>): Problem[] {
  const message = missingFromCatalogue(spec);
  return message ? [{ ...location, field: 'spec.image', message }] : [];
}

export function missingFromCatalogue({ vm: { image }, cluster }: MachineSpec): string | undefined {
  if (!('name' in image)) return undefined;
  const { machineImages } = cluster;
  if (machineImages.some(({ name, version }) => name === image.name && version === image.version)) return undefined;
  const offered = machineImages.map(({ name, version }) => `${name} ${version}`).join(', ') || 'nothing';
  return `${image.name} ${image.version} is not in spec.machineImages of cluster ${cluster.name}, which has ${offered}. Add it there, or name another.`;
}

function noteNewBootstrapData({ ref, spec, location }: Entry<MachineSpec>, context: Context): Problem[] {
  const { bootstrap } = spec.vm;
  if (!bootstrap || !context.changes(bootstrap)) return [];
  const message = `${ref.name} is built, so it keeps the bootstrap data that it booted with. The new content of Secret ${bootstrap.name} reaches only new machines.`;
  return [{ ...location, field: '', message }];
}
