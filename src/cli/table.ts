import { fillLines, labelled, printable, widthOf } from './text.ts';

const GAP = 2;
/** With less room than this, the last column goes under its row. */
const NARROWEST = 24;

/** The width of each column. */
export function measure(rows: string[][], atLeast: number[] = []): number[] {
  const widths = [...atLeast];
  for (const row of rows) row.forEach((cell, index) => (widths[index] = Math.max(widths[index] ?? 0, cell.length)));
  return widths;
}

export const alignRow = (row: string[], widths: number[]): string =>
  row.map((cell, index) => cell.padEnd((widths[index] ?? 0) + GAP)).join('');

export interface TableOptions {
  /** Where it will be printed. */
  stream?: NodeJS.WriteStream;
  indent?: string;
  /** The columns' titles, unless they are the first row. */
  titles?: string[];
  /** The widths of the rows that were printed before these. */
  atLeast?: number[];
}

/**
 * Aligned columns that fit a terminal. The last column, which is meant for messages, is wrapped. If that is not enough,
 * the columns that do not fit go under each row.
 */
export function formatTable(cells: string[][], options: TableOptions = {}): string {
  const { stream = process.stdout, indent = '', titles = cells[0] ?? [], atLeast } = options;
  const rows = cells.map((row) => row.map(printable));
  const [width, widths] = [widthOf(stream), measure(rows, atLeast)];
  const beside = columnsWithin(width - indent.length, widths);
  const lines = rows.flatMap((row, index) => {
    const start = indent + alignRow(row.slice(0, beside - 1), widths);
    const isHeading = index === 0 && !options.titles;
    const below = isHeading ? [] : row.flatMap((cell, at) => (at < beside ? [] : titled(cell, titles[at])));
    const rest = fillLines(below, width - indent.length - 2 * GAP, '  ').map((text) =>
      labelled(`${indent}    `, text, width),
    );
    return [labelled(start, row[beside - 1] ?? '', width), ...rest];
  });
  return lines.map((line) => line.trimEnd()).join('\n');
}

function columnsWithin(room: number, widths: number[]): number {
  let start = 0;
  const tooFar = widths.findIndex((width, index) => {
    const needed = index === widths.length - 1 ? Math.min(width, NARROWEST) : width;
    const fits = start + needed <= room;
    start += width + GAP;
    return !fits;
  });
  return tooFar < 0 ? widths.length : Math.max(tooFar, 1);
}

const titled = (cell: string, title: string | undefined): string[] =>
  ['', '-'].includes(cell) ? [] : [title ? `${title.toLowerCase()}: ${cell}` : cell];
