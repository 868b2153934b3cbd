import type { Description } from '../../operations/get.ts';
import { argumentsFor, kindNamed } from '../../operations/kinds/index.ts';
import { volumeNamedBy } from '../../operations/volumes/names.ts';
import { LAYOUTS } from '../layouts/index.ts';
import { formatSection } from '../layouts/sections.ts';
import { changeRows } from '../layouts/tables.ts';
import { printNote, perform } from '../session.ts';
import { formatJson, labelled, widthOf } from '../text.ts';

export async function run(name: string, { namespace, output }: { namespace?: string; output?: 'json' }): Promise<void> {
  const volume = volumeNamedBy(name);
  if (volume !== undefined) return (await import('./volumes.ts')).describe(volume, { namespace, output });
  const description = await perform('describe', { name, namespace });
  const { item, record, drift = [], driftUnread } = description;
  const sections = [
    { title: 'Drift', table: [['FIELD', 'ON THE VM', 'APPLIED', 'COST TO MEND'], ...changeRows(drift)] },
    ...(record ? LAYOUTS[item.kind].sections(record) : []),
  ];
  console.log(
    output ? formatJson(description) : [summaryOf(description), ...sections.flatMap(formatSection)].join('\n\n'),
  );
  if (driftUnread) printNote(`Drift was not checked. ${driftUnread}`);
  if (!record)
    printNote('No worker answered, so this is only the last status that was saved. Is `slipway worker` running?');
}

function summaryOf({ item, link, volumes }: Description): string {
  const kind = kindNamed(item.kind);
  const facts: [string, string | number | null | undefined][] = [
    ['Name', item.name],
    ['Namespace', item.namespace],
    ['Source', item.source],
    ...LAYOUTS[item.kind].columns.map((column): (typeof facts)[number] => [labelOf(column.title), column.value(item)]),
    ['Volumes', volumes?.join(', ')],
    ['Message', item.message],
    ...(item.warnings ?? []).map((warning): (typeof facts)[number] => ['Warning', warning]),
    ['Workflow', item.workflowId],
    ['History', link],
    [
      'Retry',
      kind.stateOf(item, 'running') === 'failed' && kind.hasSomethingToRetry(item)
        ? `slipway retry ${argumentsFor(item)}`
        : undefined,
    ],
  ];
  const known = facts.filter(([, value]) => value !== null && value !== undefined);
  const width = Math.max(...known.map(([label]) => label.length)) + 3;
  const line = ([label, value]: (typeof facts)[number]): string =>
    labelled(`${label}:`.padEnd(width), String(value), widthOf(process.stdout));
  return known.map(line).join('\n');
}

/** A column's `PROVIDER-ID` is the label `Provider ID`. */
const labelOf = (title: string): string =>
  title.replace(/(?<=^(?!VMID).)[A-Z]+/, (rest) => rest.toLowerCase()).replace('-', ' ');
