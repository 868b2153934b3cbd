import { FILE_SOURCE } from '../model/ids.ts';
import { checkName, parseName } from './kinds/index.ts';
import type { Item, Kind, Recorded } from './kinds/kind.ts';
import { find, list, recordOf } from './lookup.ts';
import type { Session } from './session.ts';

export interface GetOptions {
  /** Only this one; it is an error if it is not there. */
  name?: string;
  namespace?: string;
  allNamespaces?: boolean;
}

/** Lists the objects of every source. It needs no worker. */
export async function get(session: Session, kind: Kind, options: GetOptions): Promise<Item[]> {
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
}

const RECORD_TIMEOUT_MS = 4_000;

export async function describe(session: Session, name: string, namespace?: string): Promise<Description> {
  const { kind, ref } = parseName(name, namespace);
  const item = await find(session, kind, ref);
  const record = await recordOf(session, item, RECORD_TIMEOUT_MS).catch(() => undefined);
  return { item, record, link: session.linkTo(item.workflowId) };
}
