import { stringify } from 'yaml';
import { formatTable } from '../table.ts';
import { paint, printable } from '../text.ts';

/** A part of `describe`: a table, whose first row is its heading, or a value to show as YAML. */
export type Section = { title: string } & ({ table: string[][] } | { value: unknown });

/** Nothing for an empty table. */
export function formatSection(section: Section): string[] {
  const title = paint(process.stdout, 'bold', `${section.title}:`);
  if ('value' in section) {
    const lines = stringify(section.value, withoutEmpty, { lineWidth: 0 }).trimEnd().split('\n');
    return [[title, ...lines.map((line) => `  ${printable(line)}`)].join('\n')];
  }
  if (section.table.length < 2) return [];
  return [`${title}\n${formatTable(section.table, { indent: '  ' })}`];
}

const isEmpty = (value: unknown): boolean =>
  value === undefined || (typeof value === 'object' && Object.values(value ?? {}).every(isEmpty));

const withoutEmpty = (_key: unknown, value: unknown): unknown => (isEmpty(value) ? undefined : value);
