import { FILE_SOURCE, workflowIdOf } from '../core/ids.ts';
import { objectionToReplace } from '../core/machine/operations.ts';
import type { MachineRecord } from '../core/machine/record.ts';
import { MACHINE_SIGNALS } from '../core/machine/signals.ts';
import type { MachineSpec } from '../core/machine/spec.ts';
import type { MachineStatus } from '../core/machine/status.ts';
import { holdersOfLocalData, isProtectedMember } from '../core/pool/consent.ts';
import type { PoolRecord, PoolStatus } from '../core/pool/record.ts';
import { objectionToReplacing } from '../core/pool/requests.ts';
import { POOL_SIGNALS, type PoolSpec } from '../core/pool/spec.ts';
import type { Entry } from '../manifests/index.ts';
import { newVmUuid } from '../proxmox/vm/uuids.ts';
import { sharedAddresses } from './apply/check.ts';
import { applyManifests, type ApplyOptions } from './apply/index.ts';
import { originIn, updateOrigin } from './apply/origins.ts';
import { refusedAsProtected, requireSameClusters } from './delete-guards.ts';
import { requireOwnVms, withVms } from './doomed.ts';
import { InputError, refuseIfAny, unplaced } from './errors.ts';
import { ask, checkWait, follow, type Progress, type Tracker } from './follow.ts';
import { grantsOf } from './grants.ts';
import { KINDS, nameOf, parseNames } from './kinds/index.ts';
import type { FileKind, Item } from './kinds/kind.ts';
import { checkCatalogue } from './kinds/machine.ts';
import { checkNoNaming, holdsServers } from './kinds/pool.ts';
import { findAll, look, recordOf } from './lookup.ts';
import { loadManifests, type LoadedManifests } from './manifests.ts';
import { withProxmox } from './proxmox.ts';
import type { Session } from './session.ts';
import { whySuccessorFails } from './successor.ts';

export interface ReplaceOptions extends Omit<
  ApplyOptions,
  'files' | 'set' | 'adopt' | 'prune' | 'restart' | 'fixDrift'
> {
  /** Machines, members of pools, or `pool/NAME` for all its members. */
  names: string[];
  /** They give what is named a new spec. Of the rest, only their Secrets and clusters are applied. */
  files?: ApplyOptions['files'];
}

/** A machine of its own, or a pool with those of its members that are meant. */
interface Target {
  kind: FileKind;
  item: Item<MachineStatus | PoolStatus>;
  memo?: Record<string, unknown>;
  record: MachineRecord | PoolRecord;
  members: string[];
  cluster: string;
  isProtected: boolean;
  entry?: Entry<unknown>;
}

/** Checks everything, asks, and then destroys each VM and builds another. */
export async function replace(session: Session, options: ReplaceOptions): Promise<Progress[]> {
  const { files, namespace, unprotect, deleteLocalData, confirm } = options;
  const wait = checkWait(options.wait);
  const named = parseNames(options.names, namespace);
  const manifests = files && (await loadManifests(session, { ...options, files }, 'apply'));
  const found = await findAll(session, named);
  const doomed = found.map(({ item }) => item);
  const targets = await targetsOf(session, doomed, manifests);
  refuseIfAny(targets.flatMap((target) => objectionTo(target) ?? []).map(unplaced));
  if (manifests) await checkFiles(session, manifests, targets);
  const guarded = unprotect ? [] : targets.filter(({ isProtected }) => isProtected);
  if (guarded.length > 0)
    return guarded.map((one) => refusedAsProtected(one, 'so nothing was replaced. Add --unprotect.'));
  await requireRoom(session, manifests, targets);
  const shown = confirm ? await withVms(session, doomed, manifests?.secrets) : [];
  requireOwnVms(shown);
  const holders = targets.flatMap(withLocalDataIn);
  for (const vm of shown.flatMap(({ vms }) => vms)) if (holders.includes(vm.name)) vm.hasLocalData = true;
  if (confirm && !(await confirm(shown))) return [];

  if (manifests) {
    // A replacement takes nothing out of its set.
    if (targets.some(({ memo }) => originIn(memo)?.set)) manifests.origins.clear();
    const pools = manifests.pools.filter(isAmong(targets));
    const { onNote, onSecret, onCluster } = options;
    await applyManifests(
      session,
      { ...manifests, machines: [], workers: [], kubernetes: [], pools },
      { files, onNote, onSecret, onCluster, unprotect, deleteLocalData, wait: 'none' },
    );
    const machines = manifests.machines.filter(isAmong(targets));
    (await grantsOf(session)).record({ connections: [], machines: machines.map(({ spec }) => spec) });
  }
  const trackers: Tracker[] = [];
  // Workers wait for the servers only if those have their request first.
  targets.sort((a, b) => Number(holdsServers(b.item)) - Number(holdsServers(a.item)));
  for (const target of targets) trackers.push(await askToReplace(session, target, manifests, options));
  return follow(session, trackers, wait, options);
}

async function targetsOf(session: Session, items: Item[], manifests: LoadedManifests | undefined): Promise<Target[]> {
  const targets = new Map<string, Target>();
  for (const named of items as Item<MachineStatus>[]) {
    if (named.kind !== 'machine' && named.kind !== 'pool')
      throw new InputError(`Only machines and pools are replaced, and ${nameOf(named)} is neither.`);
    const pool = named.kind === 'machine' ? named.pool : null;
    if (pool && manifests)
      throw new InputError(`${named.name} is built from its pool's template. Leave out -f, or replace pool/${pool}.`);
    const kind: FileKind = named.kind === 'pool' || pool ? KINDS.pools : KINDS.machines;
    const lookup = await look(session, kind, { ...named, name: pool ?? named.name });
    if (lookup.life !== 'running')
      throw new InputError(`The workflow of pool/${pool} has ended. Apply its manifest first.`);
    const item = lookup.item as Target['item'];
    const record = (await recordOf(session, item)) as Target['record'];
    const entry =
      manifests && kind.entriesIn(manifests).find(({ ref }) => workflowIdOf(kind.name, ref) === item.workflowId);
    if (manifests && !entry)
      throw new InputError(`The files do not hold ${nameOf(item)}. Give those that do, or leave out -f.`);
    const meant = pool ? [named.name] : 'members' in record ? record.members.map(({ name }) => name) : [];
    const members = [...(targets.get(item.workflowId)?.members ?? []), ...meant];
    targets.set(item.workflowId, {
      kind,
      item,
      memo: lookup.memo,
      record,
      entry,
      members,
      cluster: item.cluster,
      isProtected: kind.isProtected(record.spec) || hasProtectedMember(record, members),
    });
  }
  return [...targets.values()];
}

const withLocalDataIn = ({ record }: Target): string[] => ('members' in record ? holdersOfLocalData(record) : []);

const isAmong = (targets: Target[]) => (entry: Entry<unknown>) => targets.some((target) => target.entry === entry);

/** A member keeps the protection of an earlier template until it has taken the new one. */
const hasProtectedMember = (record: Target['record'], names: string[]): boolean =>
  'members' in record && record.members.some((one) => names.includes(one.name) && isProtectedMember(record, one));

function objectionTo({ item, record, entry }: Target): string | undefined {
  const why =
    'members' in record
      ? objectionToReplacing(record, { unprotect: true })
      : objectionToReplace(record, { spec: entry?.spec as MachineSpec | undefined, unprotect: true });
  return why ? `${nameOf(item)} cannot be replaced. ${why.message}` : undefined;
}

async function checkFiles(session: Session, manifests: LoadedManifests, targets: Target[]): Promise<void> {
  await requireSameClusters(session, manifests, targets);
  const machines = manifests.machines.filter(isAmong(targets));
  const namings = targets.flatMap(({ record, entry }) =>
    'members' in record ? checkNoNaming(entry as Entry<PoolSpec>, record) : [],
  );
  refuseIfAny([
    ...namings,
    ...machines.flatMap(checkCatalogue),
    ...(await sharedAddresses(session, manifests, machines)),
  ]);
}

/** A machine of its own loses its VM before it gets the next. */
async function requireRoom(session: Session, manifests: LoadedManifests | undefined, targets: Target[]): Promise<void> {
  await withProxmox(session, manifests?.secrets ?? [], async (clients) => {
    for (const { record, entry, item } of targets) {
      if ('members' in record || item.source !== FILE_SOURCE) continue;
      const spec = (entry?.spec as MachineSpec | undefined) ?? record.spec;
      const why = await whySuccessorFails(session, clients, record, spec);
      if (why) throw new InputError(`${nameOf(item)} is not replaced, since its new VM could not be built. ${why}`);
    }
  });
}

async function askToReplace(
  session: Session,
  target: Target,
  manifests: LoadedManifests | undefined,
  { unprotect, deleteLocalData, confirm }: ReplaceOptions,
): Promise<Tracker> {
  const { kind, item, entry, members, cluster } = target;
  if (kind === KINDS.machines && manifests && entry)
    await updateOrigin(session, manifests, { kind, entry, existing: item, memo: target.memo });
  const spec = entry?.spec as MachineSpec | undefined;
  const tracker = await (kind === KINDS.machines
    ? ask(session, target, 'replaced', MACHINE_SIGNALS.replace, { uuid: newVmUuid(), spec, unprotect })
    : ask(session, target, 'replaced', POOL_SIGNALS.replace, {
        members,
        unprotect,
        deleteLocalData,
        withLocalData: confirm && withLocalDataIn(target),
      }));
  return { ...tracker, progress: { ...tracker.progress, cluster } };
}
