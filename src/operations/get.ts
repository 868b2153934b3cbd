import { FILE_SOURCE } from '../core/ids.ts';
import type { FieldChange } from '../core/machine/field-changes.ts';
import type { MachineSpec } from '../core/machine/spec.ts';
import type { MachineStatus } from '../core/machine/status.ts';
import { namedDisksOf, volumeNameOf } from '../core/machine/volumes.ts';
import { lookAtMachine, RECORD_TIMEOUT_MS } from '../temporal/machines.ts';
import { BRIEFLY_MS, canDrift, checkOf, readDrift } from './drift.ts';
import { InputError } from './errors.ts';
import { checkName, kindNamed, KINDS, parseName } from './kinds/index.ts';
import type { Item, Kind, Recorded } from './kinds/kind.ts';
import { find, list, recordOf } from './lookup.ts';
import type { Session } from './session.ts';

export interface GetOptions {
  /** Only this one; it is an error if it is not there. */
  name?: string;
  namespace?: string;
  allNamespaces?: boolean;
  /** Only those of this cluster. */
  cluster?: string;
  /** Only the members of this pool. */
  pool?: string;
}

/** Lists the objects of every source. It needs no worker. */
export async function get(session: Session, options: GetOptions & { kind: string }): Promise<Item[]> {
  const { cluster, pool } = options;
  const kind = kindNamed(options.kind);
  if (pool !== undefined && kind !== KINDS.machines) throw new InputError('--pool goes only with machines.');
  if (cluster !== undefined && ![KINDS.machines, KINDS.pools, KINDS.kubernetes].some((one) => one === kind))
    throw new InputError('--cluster goes only with machines, pools, kubernetes and hosts.');
  const items = (await getAll(session, kind, options)) as Item<MachineStatus>[];
  const member = pool?.replace(/^pool\//, '');
  return items.filter((item) => (cluster ?? item.cluster) === item.cluster && (member ?? item.pool) === item.pool);
}

async function getAll(session: Session, kind: Kind, options: GetOptions): Promise<Item[]> {
  const namespace = checkName(options.namespace ?? 'default', 'namespace');
  const name = options.name === undefined ? undefined : checkName(options.name);
  if (options.allNamespaces) return list(session, kind, { name });
  if (name === undefined) return list(session, kind, { namespace });
  return [await find(session, kind, { source: FILE_SOURCE, namespace, name })];
}

export interface Description {
  item: Item;
  /** All that the workflow knows, such as a `MachineRecord`. Undefined if no worker answered. */
  record?: Recorded;
  /** Its page in the Temporal UI, where that is known. */
  link?: string;
  /** The names of a machine's volumes. Unset if it has none. */
  volumes?: string[];
  /** For a built machine from a file: `old` is what its VM has, and `new` what its spec says. */
  drift?: FieldChange[];
  /** Why that is not known. */
  driftUnread?: string;
}

export async function describe(
  session: Session,
  { name, namespace }: { name: string; namespace?: string },
): Promise<Description> {
  const { kind, ref } = parseName(name, namespace);
  const item = await find(session, kind, ref);
  const record = await recordOf(session, item, RECORD_TIMEOUT_MS).catch(() => undefined);
  const isOurs = record && kind === KINDS.machines && item.source === FILE_SOURCE;
  const machine = isOurs && (await lookAtMachine(await session.temporal(), item.workflowId));
  const checks = machine && canDrift(machine) ? [checkOf(machine, record.spec as MachineSpec)] : [];
  const [{ fields: drift, unread: driftUnread } = {}] = await readDrift(session, [], checks, BRIEFLY_MS);
  const disks = isOurs ? namedDisksOf((record.spec as MachineSpec).vm) : [];
  const volumes = disks.length > 0 ? disks.map((disk) => volumeNameOf({ ...disk, machine: item.name })) : undefined;
  return { item, record, link: session.linkTo(item.workflowId), volumes, drift, driftUnread };
}
