import { createLogUpdate } from 'log-update';
import type { Progress } from '../../operations/follow.ts';
import { nameOf } from '../../operations/kinds/index.ts';
import type { State } from '../../operations/kinds/kind.ts';
import { LAYOUTS } from '../layouts/index.ts';
import { alignRow, measure } from '../table.ts';
import { printable, clip, formatDuration, labelled, paint, widthOf, type Colour } from '../text.ts';

// The words for one object's progress, shared by the live view, the plain one and the final report.

export interface Line {
  name: string;
  phase: string;
  /** Such as `pve1/100 10.0.0.5`. */
  where: string;
  reason: string;
  message: string;
}

export const isGone = ({ action, state, item }: Progress): boolean =>
  state === 'done' && (['deleted', 'forgotten', 'absent'].includes(action) || item.phase === 'Deleting');

/** Namespaces are shown only where there are several. */
export function linesOf(all: Progress[]): Line[] {
  const mixed = all.some(({ item }) => item.namespace !== all[0]?.item.namespace);
  return all.map((progress) => {
    const { item } = progress;
    const name = mixed ? `${item.namespace}/${nameOf(item)}` : nameOf(item);
    const where = isGone(progress) ? '' : LAYOUTS[item.kind].brief(item);
    const { phase, reason, message } = statusOf(progress);
    return { name, phase, where: printable(where), reason: printable(reason ?? ''), message: printable(message ?? '') };
  });
}

function statusOf(progress: Progress): { phase: string; reason?: string | null; message?: string | null } {
  const { item, action, problem, reason, current, verdict } = progress;
  if (problem) return { phase: reason ? item.phase : 'Unknown', reason, message: problem };
  if (isGone(progress)) return { phase: action === 'forgotten' ? 'Forgotten' : 'Deleted' };
  // A request that has been received waits behind whatever the workflow is doing.
  if (current || (verdict && !['Ready', 'Halted'].includes(item.phase)))
    return { ...item, phase: printable(item.phase) };
  return { phase: 'Requested', message: 'Waiting for a worker to act on the request.' };
}

/** Each warning once, when it first appears. */
function newWarnings(all: Progress[], seen: Set<string>): string[] {
  const warnings = all.flatMap(({ item, current }) =>
    current ? (item.warnings ?? []).map((warning) => `${nameOf(item)}: ${printable(warning)}`) : [],
  );
  return warnings.filter((warning) => !seen.has(warning) && seen.add(warning));
}

interface ProgressView {
  update(all: Progress[]): void;
  /** Called once, before anything else is printed. */
  close(): void;
}

/** For logs: one line on stderr whenever an object changes. */
export function plainView(): ProgressView {
  const printed = new Map<string, string>();
  const warned = new Set<string>();
  return {
    update(all) {
      linesOf(all).forEach(({ name, phase, where, reason, message }, index) => {
        const { action, state, current } = all[index] as Progress;
        const unremarkable = !printed.has(name) && (state !== 'waiting' || !current || action === 'created');
        const text = [[phase, where && `(${where})`].join(' ').trim(), reason, message].filter(Boolean).join(': ');
        if (!unremarkable && printed.get(name) !== text) console.error(`${name}: ${text}`);
        printed.set(name, text);
      });
      for (const warning of newWarnings(all, warned)) console.error(`warning: ${warning}`);
    },
    close: () => undefined,
  };
}

/** For terminals: a line for each object, redrawn in place on stderr, and wiped when the result takes over. */
export function liveView(): ProgressView {
  const stream = process.stderr;
  // Hiding the cursor would install signal handlers that end the process before it can say that the work goes on.
  const render = createLogUpdate(stream, { showCursor: true });
  const started = Date.now();
  const warned = new Set<string>();
  let latest: Progress[] = [];
  const draw = (): void => {
    if (!latest.some(({ state }) => state === 'waiting')) return render.clear();
    const screen = { columns: stream.columns || 80, rows: stream.rows || 24, paint: paint.bind(null, stream) };
    render(drawFrame(latest, Date.now() - started, screen).join('\n'));
  };
  const timer = setInterval(draw, FRAME_MS);
  return {
    update(all) {
      latest = all;
      const warnings = newWarnings(all, warned);
      if (warnings.length > 0 || !all.some(({ state }) => state === 'waiting')) render.clear();
      for (const warning of warnings) console.error(labelled('warning: ', warning, widthOf(stream)));
    },
    close() {
      clearInterval(timer);
      render.clear();
    },
  };
}

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 120;
const URGENCY: Record<State, number> = { failed: 0, waiting: 1, done: 2 };
const COLOURS: Record<State, Colour> = { failed: 'red', waiting: 'yellow', done: 'green' };
/** Wide enough for every phase, so that columns stay where they are. */
const PHASE_WIDTH = 'Provisioning'.length;
/** Below this, the reason's code takes the place of the host and the message. */
const ROOM_FOR_MESSAGE = 30;

interface Screen {
  columns: number;
  rows: number;
  paint: (colour: Colour, text: string) => string;
}

/** One picture of the live view. It never exceeds the screen, since lines that scroll away cannot be redrawn. */
function drawFrame(all: Progress[], elapsedMs: number, { columns, rows, paint }: Screen): string[] {
  const lines = linesOf(all).map((line, index) => ({ ...line, state: (all[index] as Progress).state }));
  const room = Math.max(0, rows - 2);
  const shown =
    lines.length <= room ? lines : lines.toSorted((a, b) => URGENCY[a.state] - URGENCY[b.state]).slice(0, room);
  const widths = measure(
    lines.map(({ name, phase, where }) => [name, phase, where]),
    [0, PHASE_WIDTH, 0],
  );
  const spinner = SPINNER[Math.floor(elapsedMs / FRAME_MS) % SPINNER.length] ?? '';
  const marks: Record<State, string> = { failed: '✗', waiting: spinner, done: '✓' };
  const body = shown.map(
    (line) => `${paint(COLOURS[line.state], marks[line.state])} ${rowOf(line, widths, columns - 3)}`,
  );
  return [...body, paint('dim', clip(footerOf(all, lines.length - shown.length, elapsedMs), columns - 1))];
}

function rowOf({ name, phase, where, reason, message }: Line, widths: number[], width: number): string {
  const start = alignRow([name, phase, where], widths);
  if (width - start.length >= ROOM_FOR_MESSAGE) return clip((start + (message || reason)).trimEnd(), width);
  return clip((alignRow([name], widths) + (reason || `${phase}  ${where}`)).trimEnd(), width);
}

function footerOf(all: Progress[], hidden: number, elapsedMs: number): string {
  const howMany = (wanted: State): number => all.filter(({ state }) => state === wanted).length;
  const failed = howMany('failed');
  const parts = [`${howMany('done')}/${all.length} done`, failed && `${failed} failed`, formatDuration(elapsedMs)];
  return [...parts, hidden && `${hidden} not shown`].filter(Boolean).join(', ');
}
