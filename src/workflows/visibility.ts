import { defineSearchAttributeKey } from '@temporalio/common';
import { upsertMemo, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { canonicalJson } from '../model/digest.ts';
import { SEARCH_ATTRIBUTES, STATUS_MEMO, type SearchValues } from '../model/search-attributes.ts';

/** Shows a long-lived workflow's state to `slipway get` and the Temporal UI. What has not changed adds no history. */
export function showStatus(status: object, values: SearchValues): void {
  const { memo, typedSearchAttributes } = workflowInfo();
  if (canonicalJson(memo?.[STATUS_MEMO]) !== canonicalJson(status)) {
    upsertMemo({ [STATUS_MEMO]: JSON.parse(JSON.stringify(status)) as unknown });
  }
  const changed = Object.entries(values)
    .map(([name, value]) => ({
      key: defineSearchAttributeKey(SEARCH_ATTRIBUTES[name as keyof SearchValues], 'KEYWORD'),
      value: value ?? null,
    }))
    .filter(({ key, value }) => (typedSearchAttributes.get(key) ?? null) !== value);
  if (changed.length > 0) upsertSearchAttributes(changed);
}

/** For `setCurrentDetails` and summaries, which the UI renders as Markdown: outside text stays text. */
export const escapeMarkdown = (text: string): string => text.replace(/[\\`*_[\]<>|#~&!]/g, '\\$&').replace(/\s+/g, ' ');
