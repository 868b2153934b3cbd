import { stringify } from 'yaml';
import { needsUpload } from '../core/image.ts';
import type { PlannedMachine, PlannedObject, PlanOptions } from '../operations/apply/dry-run.ts';
import { nameOf } from '../operations/kinds/index.ts';
import { EXIT } from './exit.ts';
import { planSections } from './layouts/index.ts';
import { formatSection } from './layouts/sections.ts';
import { perform } from './session.ts';
import { formatTable } from './table.ts';
import { escapeControls, formatJson, labelled, printable, widthOf } from './text.ts';

export async function dryRun(options: PlanOptions, output?: 'json'): Promise<number> {
  const { objects, documents } = await perform('plan', options);
  const machines = objects.flatMap((object) => object.machines);
  const code = machines.some(({ obstacle }) => obstacle) ? EXIT.failed : EXIT.done;
  if (output) console.log(formatJson({ objects, documents }));
  if (output) return code;
  const mixed = objects.some(({ namespace }) => namespace !== objects[0]?.namespace);
  const explained =
    machines.some(({ why }) => why) || objects.some(({ action, changes }) => action === 'deleted' || changes?.length);
  const rows = objects.flatMap((object) => rowsOf(object, mixed ? `${object.namespace}/` : ''));
  const heading = ['NAME', 'WOULD BE', 'HOST', 'VMID', 'STORAGE', ...(explained ? ['WHY'] : [])];
  if (rows.length > 0) console.log(formatTable([heading, ...rows.map((row) => heading.map((_, at) => row[at] ?? ''))]));
  for (const { url, host, storage } of machines.flatMap(({ download }) => download ?? [])) {
    console.log(printable(`Would ${needsUpload({ url }) ? 'upload' : 'download'} ${url} to ${storage} on ${host}.`));
  }
  for (const object of objects.filter(({ kind }) => kind === 'kubernetes'))
    if (
      object.action === 'created' ||
      object.changes?.some(({ field }) => /^spec\.(version|mirror)|\.image\b/.test(field))
    )
      console.log(`Would first bake a template for ${nameOf(object)}, on each storage that has none.`);
  for (const { name, summary } of objects) {
    const sections = (summary ? planSections(summary) : []).map((one) => ({
      ...one,
      title: `${one.title} of worker/${name}`,
    }));
    for (const text of sections.flatMap(formatSection)) console.log(`\n${text}`);
  }
  for (const document of documents)
    console.log(
      `---\n${escapeControls(stringify(document, { lineWidth: 0, aliasDuplicateObjects: false })).trimEnd()}`,
    );

  for (const { name, warnings } of machines) {
    for (const warning of warnings)
      console.error(labelled('warning: ', `${name}: ${warning}`, widthOf(process.stderr)));
  }
  printObstacles(machines);
  console.error('This was a dry run, so nothing was changed.');
  return code;
}

/** A machine is one row. Anything else has a row of its own, and then one for each of its machines. */
function rowsOf(object: PlannedObject, prefix: string): string[][] {
  const name = prefix + nameOf(object);
  const rows = object.machines.map(({ place, obstacle, ...machine }) => {
    const [label, action] =
      object.kind === 'machine' ? [name, object.action] : [`  ${machine.name}`, `${machine.action}d`];
    const where = place ? [place.host, String(place.vmid), place.storage] : ['-', '-', '-'];
    return [
      label,
      obstacle ? 'blocked' : place?.adopted ? 'adopted' : action,
      ...where,
      ...(machine.why ? [machine.why] : []),
    ];
  });
  const destroys = object.action === 'deleted' || object.machines.some(({ action }) => action === 'remove');
  const changes = object.changes?.map(({ field, cost }) => `${field} (${cost})`).join(', ');
  const why = destroys ? [`cluster ${object.cluster}`] : changes ? [changes] : [];
  return object.kind === 'machine' && rows.length > 0
    ? rows
    : [[name, object.adopted ? 'adopted' : object.action, '-', '-', '-', ...why], ...rows];
}

/** Machines with the same cause share a paragraph. */
function printObstacles(machines: PlannedMachine[]): void {
  const names = new Map<string, string[]>();
  for (const { name, obstacle } of machines) {
    const cause = obstacle && `${obstacle.reason}: ${obstacle.message}`;
    if (cause) names.set(cause, [...(names.get(cause) ?? []), name]);
  }
  for (const [cause, blocked] of names)
    console.error(`\n${blocked.join(', ')}:\n${labelled('  ', cause, widthOf(process.stderr))}`);
}
