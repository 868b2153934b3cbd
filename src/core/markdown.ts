// Markdown for the Temporal UI, whose renderer also sets quotes, dashes and fractions as a typesetter would.
import { someOf } from './words.ts';

/** What must reach the reader unchanged: code in backticks, a JSON object, and a word such as 10.0.0.1/24. */
const VERBATIM = /`[^`]+`|\{"[^`{}]*\}|(?<![\w./:-])[\w./:-]*\d\/\d(?:[\w./:-]*\w)?/;
/** What would become markup, a link, a list or another character. */
const SPECIAL = /[\\`*_[\]<>|#~&!$^]|\((?=\w{1,2}\))|-(?=-)|(?<=-)-|\.(?=\.)|:(?=\/\/)|^[-+:]|(?<=^\d+)\./;
const EITHER = new RegExp(`(${VERBATIM.source})|${SPECIAL.source}`, 'g');

/** Outside text stays text, on one line, and the commands in it can be pasted. */
export const escapeMarkdown = (text: string): string =>
  text
    .replace(/\s+/g, ' ')
    .replace(EITHER, (match, verbatim?: string) => (verbatim ? `\`${match.replaceAll('`', '')}\`` : `\\${match}`));

export type Paragraph = string | false | null | undefined;

export const paragraphs = (...all: Paragraph[]): string => all.filter(Boolean).join('\n\n');

/** Such as `**Halted: NoHostFits**`. */
export const headline = ({ phase, reason }: { phase: string; reason?: string | null }): string =>
  `**${phase}${reason ? `: ${reason}` : ''}**`;

/** The UI sends a page to its renderer in a URL, which must stay short. */
const ITEMS_SHOWN = 6;
const ITEM_LENGTH = 300;

/** Only those that are shown are rendered. */
export function bullets<Item>(items: Item[], render: (item: Item) => string, shown = ITEMS_SHOWN): string {
  const more = items.length > shown ? [`and ${items.length - shown} more`] : [];
  return [...items.slice(0, shown).map(render), ...more].map((line) => `- ${line}`).join('\n');
}

/** Such as `**Queued:** a, b and 7 more`, or nothing. */
export const named = (label: string, names: string[]): Paragraph =>
  names.length > 0 && `**${label}:** ${escapeMarkdown(someOf(names, 10))}`;

/** For a message in a list. Its own workflow shows the whole of it. */
export const excerpt = (text: string): string =>
  escapeMarkdown(text.length > ITEM_LENGTH ? `${text.slice(0, text.lastIndexOf(' ', ITEM_LENGTH))} …` : text);

/** As a block of code, since the UI leaves no room between the cells of a real table. */
export function table(rows: string[][]): string {
  const cells = rows.map((row) => row.map((cell) => cell.replace(/[\s`]+/g, ' ')));
  const widthOf = (column: number): number => Math.max(...cells.map((row) => row[column]?.length ?? 0));
  const lines = cells.map((row) => row.map((cell, column) => cell.padEnd(widthOf(column))).join('  '));
  return ['```', ...lines.map((line) => line.trimEnd()), '```'].join('\n');
}

/** It is full only when all is done. */
export function progressBar(done: number, all: number): string {
  const filled = done >= all ? 10 : Math.floor((10 * done) / all);
  return `\`${'█'.repeat(filled)}${'░'.repeat(10 - filled)}\``;
}

export const utcOf = (time: number): string => `${new Date(time).toISOString().slice(0, 19).replace('T', ' ')} UTC`;

/** A command that is pasted must not act on a namesake in the namespace `default`. */
export const inNamespace = (markdown: string, namespace: string): string =>
  namespace === 'default' || !/^[\w.-]+$/.test(namespace)
    ? markdown
    : markdown.replace(/`(slipway (?!worker)[a-z]+ [^`]+)`/g, (whole, command: string) =>
        / -[nA]\b/.test(command) ? whole : `\`${command} -n ${namespace}\``,
      );
