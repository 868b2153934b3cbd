import type { Progress } from '../../operations/follow.ts';
import type { State } from '../../operations/kinds/kind.ts';
import { alignRow, measure } from '../table.ts';
import { clip, formatDuration, type Colour } from '../text.ts';
import { linesOf, type Line } from './lines.ts';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
export const FRAME_MS = 120;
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
export function drawFrame(all: Progress[], elapsedMs: number, { columns, rows, paint }: Screen): string[] {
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
