// What all long-lived workflows have in common: a versioned record, and a verdict on each request.
import type { CommonWorkflowOptions } from '@temporalio/common';
import { z } from 'zod';
import type { Askers } from './events/requests.ts';
import type { ObjectRef } from './ids.ts';
import { RECORD_VERSION, searchAttributesOf, STATUS_MEMO, VERSION_MEMO, type SearchValues } from './memo.ts';
import { explainedSchema, type Explained } from './reasons.ts';
import { holds, number, text } from './schema.ts';

export interface EntityRecord {
  version: number;
  ref: ObjectRef;
  /** The workflow that gets a report at each change. */
  owner?: { workflowId: string };
  /** Counts the requests that it has not refused. */
  generation: number;
  /** The latest few. */
  requests: Verdict[];
  askers?: Askers;
}

export const blankRecord = (): Omit<EntityRecord, 'ref'> => ({ version: RECORD_VERSION, generation: 0, requests: [] });

/** A signal's second argument, from a sender who wants a verdict. A request that is sent twice counts once. */
export const requestIdSchema = z.strictObject({ requestId: text.max(64) });

export const verdictsSchema = z.array(
  z.strictObject({
    id: text,
    signal: text,
    /**
     * `received`: the status does not show it yet. `taken`: the status does, and says how far the work is. An operation
     * on a machine then ends as `finished` or `failed`.
     */
    state: z.enum(['received', 'taken', 'refused', 'finished', 'failed']),
    /** Set for `refused` and `failed`. */
    why: explainedSchema.optional(),
    /** When it came, in milliseconds since 1970. */
    at: number,
  }),
);
export type Verdict = z.infer<typeof verdictsSchema>[number];

/** The memo holds the verdicts under this key. They change in the same transaction as the status. */
export const REQUESTS_MEMO = 'requests';

export function verdictsIn(memo: Record<string, unknown> | undefined): Verdict[] {
  const verdicts = memo?.[REQUESTS_MEMO];
  return holds(verdictsSchema, verdicts) ? verdicts : [];
}

export const isOpen = ({ state }: Verdict): boolean => state === 'received' || state === 'taken';

/** The last few stay, and in a burst all that their senders may not have read yet. */
const KEPT = { least: 10, most: 500, forMs: 60_000 };

export function addVerdict(record: EntityRecord, verdict: Verdict): void {
  const all = [...record.requests, verdict].slice(-KEPT.most);
  record.requests = all.filter(({ at }, index) => index >= all.length - KEPT.least || at > verdict.at - KEPT.forMs);
}

export function settle(verdicts: Verdict[], state: Verdict['state'], why?: Explained): void {
  for (const verdict of verdicts)
    Object.assign(verdict, { state, why: why && { reason: why.reason, message: why.message } });
}

export const refused = (message: string): Explained => ({ reason: 'Refused', message });

/** How a long-lived workflow is started, by a command or by its owner. */
export interface EntityStart<Status extends object = object> {
  workflowType: string;
  workflowId: string;
  input: object;
  /** It goes in the memo, so that the object is listed before any worker has seen it. */
  status: Status;
  search: SearchValues;
  /** One line for the Temporal UI. */
  summary: string;
}

export const startOptionsOf = ({ workflowId, input, status, search, summary }: EntityStart): StartOptions => ({
  workflowId,
  args: [input],
  memo: { ...VERSION_MEMO, [STATUS_MEMO]: status },
  typedSearchAttributes: searchAttributesOf(search),
  staticSummary: summary,
});

type StartOptions = CommonWorkflowOptions & { workflowId: string; args: [object] };
