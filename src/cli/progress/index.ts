import { groupBy } from '../../core/maps.ts';
import { someOf } from '../../core/words.ts';
import type { Progress, WaitOptions, Action } from '../../operations/follow.ts';
import { argumentsFor, kindNamed, nameOf } from '../../operations/kinds/index.ts';
import { EXIT } from '../exit.ts';
import { printNote } from '../session.ts';
import { formatTable } from '../table.ts';
import { count, formatDuration, formatJson, isTerminal, labelled, widthOf, paint } from '../text.ts';
import { liveView, plainView, isGone, linesOf, type Line } from './views.ts';

/** Runs an operation that waits, showing its progress and then its results, and returns the exit code. */
export async function showProgress(
  flags: { timeout: number; wait?: string; output?: 'json' },
  operation: (options: WaitOptions) => Promise<Progress[]>,
): Promise<number> {
  const view = isTerminal(process.stderr) ? liveView() : plainView();
  const interruption = new AbortController();
  const interrupt = (): void => interruption.abort();
  let listening = false;
  const onProgress = (all: Progress[]): void => {
    // Until the requests are made, Ctrl-C ends the command as usual; running it again completes them.
    if (!listening) process.once('SIGINT', interrupt);
    listening = true;
    view.update(all);
  };
  const all = await operation({ timeoutMs: flags.timeout, signal: interruption.signal, onProgress }).finally(() => {
    process.off('SIGINT', interrupt);
    view.close();
  });

  if (flags.output) console.log(formatJson({ items: all }));
  else printResults(all);
  printRestarts(all);
  printCauses(all, 'failed');
  const unfinished = flags.wait === 'none' ? 0 : all.filter(({ state }) => state === 'waiting').length;
  if (unfinished === 0) return all.some(({ state }) => state === 'failed') ? EXIT.failed : EXIT.done;

  const interrupted = interruption.signal.aborted;
  if (!interrupted) printCauses(all, 'waiting', flags.wait);
  const why = interrupted ? 'Stopped waiting' : `Timed out after ${formatDuration(flags.timeout)}`;
  const listed = all.some(({ item }) => item.kind === 'kubernetes') ? 'kubernetes' : 'machines';
  const advice = `${why}, with ${count(unfinished, 'object')} unfinished. The work goes on; follow it with \`slipway get ${listed} --watch\`.`;
  console.error(`\n${labelled('', advice, widthOf(process.stderr))}`);
  return interrupted ? EXIT.interrupted : EXIT.failed;
}

// What is printed when a wait is over: a line for each object on stdout, and what needs attention on stderr.

/** Beyond this many objects with one cause, their names only repeat the table. */
const NAMES_SHOWN = 5;

/** A retry changes nothing for these, and their messages name the cure. */
const NO_RETRY = [
  'AlreadyExists',
  'TakenOver',
  'Protected',
  'NeedsConsent',
  'RecordOutdated',
  'Paused',
  'LocalData',
  'OnlyServer',
  'StillInEtcd',
  'NoMajority',
  'BudgetSpent',
  'VersionSkew',
  'AddonRefused',
];

/** For what has not come about, or not yet. */
const UNFINISHED: Partial<Record<Action, string>> = {
  ...{ deleted: 'not gone', forgotten: 'not gone', moved: 'not moved', replaced: 'not replaced' },
  ...{ stopped: 'not stopped', started: 'not started', restarted: 'not restarted', restored: 'not restored' },
};

function printResults(all: Progress[]): void {
  const rows = linesOf(all).map(({ name, phase, where }, index) => {
    const progress = all[index] as Progress;
    if (progress.action === 'absent') return [name, 'not found', '', ''];
    const cluster = progress.cluster ? [`cluster ${progress.cluster}`] : [];
    if (isGone(progress))
      return [name, progress.action === 'replaced' ? 'replaced' : phase.toLowerCase(), '', '', ...cluster];
    const unfinished = progress.state !== 'done' && UNFINISHED[progress.action];
    // A request that still waits is carried out later, and must not read as called off.
    const action = unfinished ? unfinished + (progress.state === 'waiting' ? ' yet' : '') : progress.action;
    return [name, progress.adopted ? 'adopted' : action, phase, where, ...cluster];
  });
  if (rows.length > 0) console.log(formatTable(rows, { titles: [] }));
}

function printRestarts(all: Progress[]): void {
  const waiting = all.filter(({ state, item }) => state === 'done' && item.reason === 'RestartNeeded');
  for (const { item } of waiting) printNote(`${nameOf(item)}: RestartNeeded: ${item.message}`);
}

/** Explains those in one state. Objects with the same cause share a paragraph. */
function printCauses(all: Progress[], state: 'failed' | 'waiting', wait?: string): void {
  const lines = linesOf(all).map((line, index) => ({ ...line, progress: all[index] as Progress }));
  const inState = lines.filter(({ progress }) => progress.state === state);
  const groups = groupBy(inState, ({ progress, phase, reason, message }) =>
    [progress.item.namespace, phase, reason, message].join('\n'),
  );
  for (const group of groups.values()) {
    const [names, members] = [group.map(({ name }) => name), group.map(({ progress }) => progress)];
    console.error(`\n${paragraph(group[0], names, members, wait)}`);
  }
}

function paragraph({ phase, reason, message }: Line, names: string[], members: Progress[], wait?: string): string {
  const { state, link, item, problem, current } = members[0] as Progress;
  const width = widthOf(process.stderr);

  // A request that was refused says nothing about the phase, which may well be `Ready`.
  const isRefusal = problem && members[0]?.action === 'unchanged';
  const heading = `${someOf(names, NAMES_SHOWN)}: ${[isRefusal && reason ? '' : phase, reason].filter(Boolean).join(': ')}`;
  const awaitsAddress =
    wait === 'address' && state === 'waiting' && current && kindNamed(item.kind).stateOf(item, 'running') === 'done';
  const detail = awaitsAddress ? NO_ADDRESS : message;
  return [
    paint(process.stderr, state === 'failed' ? 'red' : 'yellow', labelled('', heading, width)),
    detail && labelled('  ', detail, width),
    link && `  History: ${link}`,
    state === 'failed' &&
      !problem &&
      !NO_RETRY.includes(reason) &&
      `  Retry:   slipway retry ${retryArguments(members)}`,
    state === 'waiting' && `  Details: slipway describe ${argumentsFor(item)}`,
  ]
    .filter(Boolean)
    .join('\n');
}

const NO_ADDRESS =
  'It has no address yet. A DHCP address is known only once the QEMU guest agent runs in the VM; a static one needs none.';

function retryArguments(members: Progress[]): string {
  const { item } = members[0] as Progress;
  const many = members.length > NAMES_SHOWN && item.kind === 'machine' && item.phase === 'Failed';
  const names = many ? '--failed' : members.map(({ item }) => nameOf(item)).join(' ');
  return item.namespace === 'default' ? names : `${names} -n ${item.namespace}`;
}
