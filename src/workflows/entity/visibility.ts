import { defineSearchAttributeKey } from '@temporalio/common';
import {
  getCurrentDetails,
  setCurrentDetails,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { canonicalJson } from '../../core/digest.ts';
import { escapeMarkdown, inNamespace } from '../../core/markdown.ts';
import { IGNORED_SIGNAL_MEMO, SEARCH_ATTRIBUTES, STATUS_MEMO, type SearchValues } from '../../core/memo.ts';

/** Shows a long-lived workflow's state to `slipway get` and the Temporal UI. What has not changed adds no history. */
export function showStatus(status: object, values: SearchValues): void {
  const { typedSearchAttributes } = workflowInfo();
  keepInMemo(STATUS_MEMO, status);
  const changed = Object.entries(values)
    .map(([name, value]) => ({
      key: defineSearchAttributeKey(SEARCH_ATTRIBUTES[name as keyof SearchValues], 'KEYWORD'),
      value: value ?? null,
    }))
    .filter(({ key, value }) => (typedSearchAttributes.get(key) ?? null) !== value);
  if (changed.length > 0) upsertSearchAttributes(changed);
}

/** A value that has not changed adds no history. */
export function keepInMemo(key: string, value: unknown): void {
  if (canonicalJson(workflowInfo().memo?.[key]) === canonicalJson(value)) return;
  // A copy, or a later change to the value would seem to be in the memo already.
  upsertMemo({ [key]: JSON.parse(JSON.stringify(value)) as unknown });
}

/** No code runs when a workflow is terminated, so its page must say beforehand what that would mean. */
export const IF_TERMINATED = '*Only if this workflow is Terminated:* The above is out of date.';

const IGNORED = '**Ignored:** ';

/** Sets the Markdown that the Temporal UI shows as the workflow's current details. Its commands are for `namespace`. */
export function showDetails(markdown: string, namespace = ownNamespace()): void {
  const ignored = workflowInfo().memo?.[IGNORED_SIGNAL_MEMO];
  const notice = typeof ignored === 'string' ? `${IGNORED}${escapeMarkdown(ignored)}\n\n` : '';
  setCurrentDetails(inNamespace(notice + markdown, namespace));
}

const ownNamespace = (): string =>
  /^(?:machine|attempt|failed|pool|kubernetes|worker)\/[^/]+\/([^/]+)\//.exec(workflowInfo().workflowId)?.[1] ??
  'default';

/** A signal has no reply. Its sender sees this in the history, in the details, and in `slipway describe`. */
export function showIgnoredSignal(why: string | undefined): void {
  if (why === undefined && !workflowInfo().memo?.[IGNORED_SIGNAL_MEMO]) return;
  upsertMemo({ [IGNORED_SIGNAL_MEMO]: why ?? null });
  const details = getCurrentDetails();
  showDetails(details.startsWith(IGNORED) ? details.slice(details.indexOf('\n\n') + 2) : details);
}

/** It leads to the latest run of that workflow. */
export function linkTo(workflowId: string, text = workflowId): string {
  const [namespace, id] = [workflowInfo().namespace, workflowId].map((part) =>
    encodeURIComponent(part).replaceAll('(', '%28').replaceAll(')', '%29'),
  );
  return `[${escapeMarkdown(text)}](/namespaces/${namespace}/workflows/${id})`;
}
