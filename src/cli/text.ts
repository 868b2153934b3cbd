import { styleText } from 'node:util';

/** Text from Proxmox, a guest or a file stays text: no escape sequences, line breaks or reordering marks. */
export const printable = (text: string): string =>
  text.replace(/[\t\n\r\u2028\u2029]+/g, ' ').replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, '');

/** JSON and YAML quote these control characters, but leave them as they are, and a terminal acts on them. */
export const escapeControls = (serialized: string): string =>
  serialized.replace(/[\u007f-\u009f]/g, (one) => `\\u00${one.charCodeAt(0).toString(16)}`);

export const formatJson = (value: unknown, indent = 2): string => escapeControls(JSON.stringify(value, null, indent));

export type Colour = 'red' | 'green' | 'yellow' | 'dim' | 'bold';

/** Whether the cursor can be moved on this stream. */
export const isTerminal = (stream: NodeJS.WriteStream): boolean => stream.isTTY && process.env.TERM !== 'dumb';

export function paint(stream: NodeJS.WriteStream, colour: Colour | undefined, text: string): string {
  const wanted = colour && isTerminal(stream) && !process.env.NO_COLOR;
  return wanted ? styleText(colour, text, { validateStream: false }) : text;
}

/** How wide a line may be. A file or a pipe has no limit, so that each message stays on one line for `grep`. */
export const widthOf = (stream: NodeJS.WriteStream): number => (stream.isTTY && stream.columns) || Infinity;

export const clip = (text: string, width: number): string =>
  text.length <= width ? text : `${text.slice(0, Math.max(0, width - 1))}…`;

/** Puts as many words on each line as fit. One that is too long, such as a link, stays whole. */
export function fillLines(words: string[], width: number, gap = ' '): string[] {
  const lines: string[] = [];
  for (const word of words) {
    const joined = `${lines.at(-1)}${gap}${word}`;
    if (lines.length > 0 && joined.length <= width) lines[lines.length - 1] = joined;
    else lines.push(word);
  }
  return lines;
}

/** A message after a label, with its later lines indented to match. */
export function labelled(label: string, text: string, width: number): string {
  const indent = ' '.repeat(label.length);
  return label + fillLines(printable(text).split(' '), width - label.length).join(`\n${indent}`);
}

export const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? '' : 's'}`;

/** Such as `45s`, `3m20s`, `5h` or `12d`. */
export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 600) return `${Math.floor(seconds / 60)}m${seconds % 60 ? `${seconds % 60}s` : ''}`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 48 * 3600 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

export const scopeOf = (flags: { namespace?: string; allNamespaces?: boolean }): string =>
  flags.allNamespaces ? 'any namespace' : `namespace ${flags.namespace ?? 'default'}`;

/** With its namespace, unless that is the command's. */
export const nameIn = (namespace: string, object: { namespace: string; name: string }): string =>
  object.namespace === namespace ? object.name : `${object.namespace}/${object.name}`;
