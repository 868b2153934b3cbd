// What the Temporal UI shows of the migrations of a drain, a rebalance or a maintenance.
import { isCancellation } from '@temporalio/workflow';
import { OUTCOMES_MEMO, type DrainOutcome } from '../../core/hosts.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { bullets, escapeMarkdown, excerpt, named, paragraphs, progressBar } from '../../core/markdown.ts';
import { wasReset } from '../entity/run.ts';
import { IF_TERMINATED, keepInMemo, linkTo, showDetails } from '../entity/visibility.ts';
import { explain } from '../failures.ts';
import { Outcomes } from './moves.ts';

const linkToMachine = (ref: ObjectRef): string => linkTo(workflowIdOf('machine', ref), ref.name);

export function describeMoves({ settled, moving, queued }: Outcomes): string {
  const staying = settled.filter((outcome) => outcome.action === 'stays');
  const replacing = settled.filter(({ action }) => action === 'replacing').map(({ ref }) => ref.name);
  const all = settled.length + moving.length + queued.length;
  const done = settled.length - staying.length - replacing.length;
  return paragraphs(
    all > 0 && `${progressBar(done, all)} ${done} of ${all} machines moved`,
    moving.length > 0 && `**Moving:** ${moving.map(linkToMachine).join(', ')}`,
    named(
      'Queued',
      queued.map(({ name }) => name),
    ),
    named('Being replaced', replacing),
    bullets(staying, ({ ref, reason, message }) => `${linkToMachine(ref)} stays, ${reason}: ${excerpt(message)}`),
  );
}

export interface Titles {
  running: string;
  done: string;
  /** What is left undone if it ends early, and how to go on. */
  ifEnded: string;
}

/** Runs a drain or a rebalance, and keeps its page and its memo up to date. */
export async function showingMoves(
  { running, done, ifEnded }: Titles,
  work: (outcomes: Outcomes) => Promise<void>,
): Promise<DrainOutcome[]> {
  const ifTerminated = `${IF_TERMINATED} ${escapeMarkdown(ifEnded)}`;
  const show = (title: string, footer?: string): void =>
    showDetails(paragraphs(`**${escapeMarkdown(title)}**`, describeMoves(outcomes), footer));
  const outcomes = new Outcomes(() => {
    // The command line reads them there.
    if (outcomes.all.length > 0) keepInMemo(OUTCOMES_MEMO, outcomes.all);
    show(running, ifTerminated);
  });
  show(running, ifTerminated);
  try {
    await work(outcomes);
  } catch (error) {
    if (isCancellation(error)) show('Cancelled', escapeMarkdown(ifEnded));
    else show(`Failed: ${explain(error).reason}`, escapeMarkdown(wasReset() ? explain(error).message : ifEnded));
    throw error;
  }
  show(done);
  return outcomes.all;
}
