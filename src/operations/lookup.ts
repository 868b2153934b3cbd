// Reading long-lived workflows. Lists come from the visibility store, which may lag; `look` is always current.
import type { WorkflowExecutionInfo } from '@temporalio/client';
import pLimit from 'p-limit';
import { z } from 'zod';
import { FILE_SOURCE, lifeOf, parseWorkflowId, workflowIdOf, type Life, type ObjectRef } from '../core/ids.ts';
import { IGNORED_SIGNAL_MEMO, RECORD_VERSION, STATUS_MEMO } from '../core/memo.ts';
import { holds } from '../core/schema.ts';
import { createdAtOf } from '../temporal/machines.ts';
import { CONCURRENCY, describeIfThere } from '../temporal/workflows.ts';
import { ServiceError } from '../worker/process/settings.ts';
import { InputError, refuseIfAny } from './errors.ts';
import { nameOf } from './kinds/index.ts';
import type { Item, Kind, Recorded, Status } from './kinds/kind.ts';
import type { Session } from './session.ts';

const PAGE_SIZE = 1000;
/** A query waits for the workflow's task. A busy worker may let that time out after 10 s, and then takes it again. */
const QUERY_TIMEOUT_MS = 30_000;

export const NO_STATUS: Status = { phase: 'Pending', reason: null, message: null, specDigest: '' };

const ODD_STATUS: Status = {
  ...{ phase: 'Unknown', reason: 'InvalidSpec', specDigest: '' },
  message: 'Slipway did not start this workflow, and cannot read its status. Terminate it in the Temporal UI.',
};

const anyStatus = z.object({
  ...{ phase: z.string(), reason: z.string().nullable(), message: z.string().nullable() },
  warnings: z.array(z.string()).optional(),
});

/** Anyone can start a workflow with any memo, and one odd row must not break a list. */
function statusIn(kind: Kind, memo: Record<string, unknown> = {}): Status {
  const { [STATUS_MEMO]: given, [IGNORED_SIGNAL_MEMO]: ignored } = memo;
  const fallback = { ...(given === undefined ? NO_STATUS : ODD_STATUS), ...kind.blank };
  const status: Status = holds<Status>(kind.statusSchema ?? anyStatus, given) ? given : fallback;
  return typeof ignored === 'string' ? { ...status, warnings: [...(status.warnings ?? []), ignored] } : status;
}

function itemOf(kind: Kind, info: Omit<WorkflowExecutionInfo, 'raw'>): Item | undefined {
  const id = parseWorkflowId(info.workflowId);
  if (id?.kind !== kind.name) return undefined;
  const { workflowId, runId, memo } = info;
  const status = statusIn(kind, memo);
  const { source, namespace, name } = id;
  return { kind: kind.name, source, namespace, name, ...status, workflowId, runId, createdAt: createdAtOf(info) };
}

const byName = new Intl.Collator('en', { numeric: true });

/** The running workflows of a kind, sorted by name, at one call a page. */
export async function list(session: Session, kind: Kind, where: Partial<ObjectRef> = {}): Promise<Item[]> {
  return (await listWithMemos(session, kind, where)).map(({ item }) => item);
}

export async function listWithMemos(session: Session, kind: Kind, where: Partial<ObjectRef> = {}): Promise<Found[]> {
  const client = await session.temporal();
  const query = `WorkflowType = '${kind.workflowType}' AND ExecutionStatus = 'Running'`;
  const wanted = (item: Item): boolean =>
    (['source', 'namespace', 'name'] as const).every((part) => (where[part] ?? item[part]) === item[part]);
  const [found, began] = [new Map<string, Found>(), new Map<string, number>()];
  for await (const info of client.workflow.list({ query, pageSize: PAGE_SIZE })) {
    const item = itemOf(kind, info);
    // For a moment after continue-as-new, both runs may be listed.
    const newer = item && info.startTime.getTime() > (began.get(item.workflowId) ?? 0);
    if (newer) began.set(item.workflowId, info.startTime.getTime());
    if (newer && wanted(item)) found.set(item.workflowId, { life: 'running', item, memo: info.memo });
  }
  const key = ({ item: { namespace, name, source } }: Found): string => `${namespace} ${name} ${source}`;
  return [...found.values()].sort((a, b) => byName.compare(key(a), key(b)));
}

export interface Found {
  life: Life;
  item: Item;
  memo?: Record<string, unknown>;
}

export type Lookup = Found | { life: 'absent'; item?: never; memo?: never };

export async function look(session: Session, kind: Kind, ref: ObjectRef): Promise<Lookup> {
  const info = await describeIfThere(await session.temporal(), workflowIdOf(kind.name, ref));
  const item = info && itemOf(kind, info);
  return item ? { life: lifeOf(info.status.name), item, memo: info.memo } : { life: 'absent' };
}

/** Finds a running workflow by name: the one from a file, else the one from a Kubernetes cluster. */
export async function find(session: Session, kind: Kind, ref: ObjectRef): Promise<Item> {
  const { namespace, name } = ref;
  const lookup = await look(session, kind, { ...ref, source: FILE_SOURCE });
  if (lookup.life === 'running') return lookup.item;
  const named = (await list(session, kind, { name })).filter(({ source }) => source !== FILE_SOURCE);
  const [listed, ...more] = named.filter((item) => item.namespace === namespace);
  if (listed && more.length > 0) {
    const sources = [listed, ...more].map(({ source }) => source).join(', ');
    throw new InputError(`${nameOf(listed)} is in several clusters (${sources}). Use kubectl or the Temporal UI.`);
  }
  const current = listed && (await look(session, kind, listed));
  if (current?.life === 'running') return current.item;
  const advice =
    lookup.life === 'abandoned'
      ? ABANDONED
      : `\`slipway get ${kind.plural} -A\` lists all; a pool is pool/NAME, and a cluster kubernetes/NAME.`;
  throw new InputError(`There is no ${kind.name} ${name} in namespace ${namespace}. ${advice}`);
}

/** Finds them all, or says which are missing. */
export async function findAll(
  session: Session,
  named: { kind: Kind; ref: ObjectRef }[],
): Promise<{ kind: Kind; item: Item }[]> {
  const results = await pLimit(CONCURRENCY).map(named, async ({ kind, ref }) => {
    try {
      return { found: [{ kind, item: await find(session, kind, ref) }], problems: [] };
    } catch (error) {
      if (error instanceof InputError) return { found: [], problems: error.problems };
      throw error;
    }
  });
  refuseIfAny(results.flatMap(({ problems }) => problems));
  return results.flatMap(({ found }) => found);
}

export const ABANDONED =
  'Its workflow was ended without a deletion, so a VM may be left. ' +
  'Take that over with `slipway apply --adopt -f FILE`; then it can be deleted.';

/** Asks the workflow itself, which takes a worker. */
export async function recordOf(
  session: Session,
  item: Pick<Item, 'kind' | 'name' | 'workflowId'>,
  timeoutMs = QUERY_TIMEOUT_MS,
): Promise<Recorded> {
  const client = await session.temporal();
  const deadline = Date.now() + timeoutMs;
  const ask = (): Promise<Recorded> => client.workflow.getHandle(item.workflowId).query('record');
  const record = await client.withDeadline(deadline, ask).catch((cause: unknown) => {
    throw new Error(`No worker answered for ${nameOf(item)}. Check that \`slipway worker\` is running`, { cause });
  });
  requireThisVersion(item, record);
  return record;
}

/** A workflow of another version would not understand a request. `holder` is its memo or its record. */
export function requireThisVersion(item: Pick<Item, 'kind' | 'name'>, holder: { version?: unknown } = {}): void {
  if (holder.version === RECORD_VERSION) return;
  throw new ServiceError(
    `${nameOf(item)} is run by another version of Slipway. Use the same version for the workers and the command line: ` +
      'the first new worker upgrades it, once all old ones have stopped. For the embedded service, run `slipway down`.',
  );
}

/** Why `apply` and `delete` must leave an object alone: whatever made it would undo their work. */
export function ownedElsewhere(kind: Kind, item: Item): string | undefined {
  if (item.source !== FILE_SOURCE) {
    return `${nameOf(item)} comes from the Kubernetes cluster "${item.source}". Change or delete it there, with kubectl.`;
  }
  const owner = kind.ownerOf(item);
  const orElse =
    kind.name === 'machine' ? ` For a new VM, run \`slipway replace ${item.name}\`; for fewer, \`slipway scale\`.` : '';
  return owner && `${nameOf(item)} belongs to ${owner}. Change or delete that instead.${orElse}`;
}
