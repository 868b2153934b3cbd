import { labelled, printable } from './text.ts';

const GAP = 2;
/** With less room than this, the last column goes on lines of its own. */
const NARROWEST = 24;

/** The width of each column. */
export function measure(rows: string[][], atLeast: number[] = []): number[] {
  return rows.reduce((widths, row) => row.map((cell, index) => Math.max(widths[index] ?? 0, cell.length)), atLeast);
}

export const alignRow = (row: string[], widths: number[]): string =>
  row.map((cell, index) => cell.padEnd((widths[index] ?? 0) + GAP)).join('');

/** Aligned columns. Given a width, the last column, which is meant for messages, is wrapped to fit. */
export function formatTable(cells: string[][], { width = Infinity, indent = '' } = {}): string {
  const rows = cells.map((row) => row.map(printable));
  const widths = measure(rows);
  const lines = rows.map((row) => {
    const start = indent + alignRow(row.slice(0, -1), widths);
    const last = row.at(-1) ?? '';
    const fits = start.length + Math.min(last.length, NARROWEST) <= width;
    return fits ? labelled(start, last, width) : `${start.trimEnd()}\n${labelled(`${indent}    `, last, width)}`;
  });
  return lines.map((line) => line.trimEnd()).join('\n');
}
