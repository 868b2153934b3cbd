// What the Temporal UI shows of a pool, on its own page and on its owner's.
import { FILE_SOURCE, workflowIdOf } from '../../core/ids.ts';
import { bullets, escapeMarkdown, excerpt, headline, named, paragraphs, progressBar } from '../../core/markdown.ts';
import type { Concern } from '../../core/pool/concerns.ts';
import type { PoolOwnerRecord } from '../../core/pool/owner.ts';
import type { PoolRecord, PoolStatus } from '../../core/pool/record.ts';
import type { PoolReview } from '../../core/pool/status.ts';
import { linkTo } from '../entity/visibility.ts';

export function detailsOf({ ref }: PoolRecord, { status, concerns, queued }: PoolReview): string {
  const { message, rolling, updated, replicas, warnings } = status;
  const active = concerns.filter(({ urgency }, index) => index === 0 || urgency !== 'queued');
  function describe(concern: Concern): string {
    const { member, message } = concern;
    // The most urgent one keeps all of its cure.
    const render = concern === active[0] ? escapeMarkdown : excerpt;
    if (!member) return render(message);
    return `${linkTo(workflowIdOf('machine', { ...ref, name: member }), member)}: ${render(message.slice(`${member}: `.length))}`;
  }
  return paragraphs(
    ...(rolling
      ? [headline(status), `${progressBar(updated, replicas)} ${countsOf(status)}`]
      : [`${headline(status)} · ${countsOf(status)}`]),
    bullets(active, describe) || (message && escapeMarkdown(message)),
    named('Queued', queued),
    listWarnings(warnings),
  );
}

/** In a rollout all may be available while most are old, so that count comes second. */
function countsOf({ rolling, updated, available, replicas }: PoolStatus): string {
  const isRolling = rolling || updated < Math.min(available, replicas);
  return `${isRolling ? `${updated} of ${replicas} updated, ` : ''}${available} of ${replicas} available`;
}

export const listWarnings = (warnings: string[]): string =>
  bullets(warnings, (warning) => `**Warning:** ${excerpt(warning)}`);

/** `instead` has, by name, what to say of a pool whose own status would mislead. */
export function listPools({ ref, pools }: PoolOwnerRecord, instead = new Map<string, string>()): string {
  return bullets(
    Object.entries(pools),
    ([name, { status }]) => {
      const state = instead.get(name) ?? (status ? `${status.phase}, ${countsOf(status)}` : 'Pending');
      return `${linkTo(workflowIdOf('pool', { ...ref, name }), name)}: ${escapeMarkdown(state)}`;
    },
    12,
  );
}

const APPLY = 'To take it back, run `slipway apply -f FILE`.';

export const farewellOf = ({ deleting }: PoolRecord): string =>
  deleting?.forget
    ? '**Forgotten.** Nothing manages its VMs. To take them back, run `slipway apply -f FILE --adopt`.'
    : '**Deleted.** The pool and its members are gone.';

export const ifPoolEnded = ({ owner }: PoolRecord): string =>
  'Its members go on as they are, but nothing counts, updates or heals them. ' +
  (owner ? `${linkTo(owner.workflowId)} starts it again at its next look.` : APPLY);

export const ifOwnerEnded = ({ ref }: PoolOwnerRecord, lapses = ''): string =>
  `Its pools go on as they are, but nothing changes them${lapses}. ` +
  (ref.source === FILE_SOURCE ? APPLY : 'The controller starts it again.');
