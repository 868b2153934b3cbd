import { setTimeout as sleep } from 'node:timers/promises';
import { FILE_SOURCE } from '../../core/ids.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import { getClusters } from '../../operations/clusters/get.ts';
import { InputError } from '../../operations/errors.ts';
import { toleratingOutage } from '../../operations/follow.ts';
import { get, type GetOptions } from '../../operations/get.ts';
import { kindNamed, KINDS } from '../../operations/kinds/index.ts';
import type { Item, Kind } from '../../operations/kinds/kind.ts';
import type { Session } from '../../operations/session.ts';
import { LAYOUTS, type Column } from '../layouts/index.ts';
import { formatBackups, formatHosts, formatClusters, formatVolumes } from '../layouts/tables.ts';
import { printNote, withSession } from '../session.ts';
import { formatTable, measure } from '../table.ts';
import { scopeOf, escapeControls, formatDuration, formatJson, printable } from '../text.ts';

interface Flags extends GetOptions {
  output?: 'json' | 'yaml' | 'wide' | 'ansible' | 'ssh-config';
  watch?: boolean;
}

type Printer = (items: Item[]) => Promise<void> | void;

export function run(kindName: string, name: string | undefined, flags: Flags): Promise<void> {
  if (flags.output === 'ansible' || flags.output === 'ssh-config')
    return printInventory(kindName, flags.output, { ...flags, name });
  if (/^clusters?$/i.test(kindName)) return listClusters({ ...flags, name });
  if (/^backups?$/i.test(kindName)) return listBackups({ ...flags, name });
  if (/^hosts?$/i.test(kindName)) return listHosts({ ...flags, name });
  if (/^volumes?$/i.test(kindName)) return listVolumes({ ...flags, name });
  const kind = kindNamed(kindName);
  const { output, watch: watching = false } = flags;
  const print = output === 'json' || output === 'yaml' ? dataPrinter(output, watching) : tablePrinter(kind, flags);
  return withSession(async (session) => {
    const items = await get(session, kind, { ...flags, name });
    await print(items);
    if (watching) await watch(session, kind, { ...flags, name }, items, print);
  });
}

async function printInventory(kindName: string, format: 'ansible' | 'ssh-config', flags: Flags): Promise<void> {
  if (/^(cluster|host|backup|volume)s?$/i.test(kindName) || kindNamed(kindName) !== KINDS.machines || flags.watch)
    throw new InputError(`-o ${format} goes only with machines, and without --watch.`);
  const { hostsOf, INVENTORIES } = await import('../inventories.ts');
  const machines = await withSession((session) => get(session, KINDS.machines, flags));
  if (machines.length === 0) printNote('No machine matches.');
  process.stdout.write(INVENTORIES[format](hostsOf(machines as Item<MachineStatus>[], flags.allNamespaces ?? false)));
}

async function listClusters(flags: Flags): Promise<void> {
  const { output, allNamespaces } = flags;
  if (flags.watch) throw new InputError('Clusters change only when they are applied. Leave out --watch.');
  const items = await withSession((session) => getClusters(session, { ...flags, name: flags.name ?? flags.cluster }));
  if (output === 'json' || output === 'yaml') await dataPrinter(output, false)(items);
  else if (items.length > 0) console.log(formatClusters(items, allNamespaces));
  else console.error(`No ProxmoxCluster has been applied in ${scopeOf(flags)}.`);
}

async function listBackups(flags: Flags): Promise<void> {
  const { output, allNamespaces } = flags;
  if (flags.watch || flags.pool || flags.cluster)
    throw new InputError('--watch, --pool and --cluster do not go with backups.');
  const { getBackups } = await import('../../operations/kubernetes/index.ts');
  const items = await withSession((session) => Promise.resolve(getBackups(session, flags)));
  if (output === 'json' || output === 'yaml') await dataPrinter(output, false)(items);
  else if (items.length > 0) console.log(formatBackups(items, { allNamespaces, wide: output === 'wide' }));
  else console.error(`There are no backups in ${scopeOf(flags)}.`);
}

async function listHosts(flags: Flags): Promise<void> {
  const { output, allNamespaces } = flags;
  if (flags.watch || flags.pool) throw new InputError('--watch and --pool do not go with hosts.');
  const { getHosts } = await import('../../operations/hosts/get.ts');
  const items = await withSession((session) => getHosts(session, flags));
  if (output === 'json' || output === 'yaml') return dataPrinter(output, false)(items);
  console.log(formatHosts(items, { allNamespaces, wide: output === 'wide' }));
  for (const { name, message, maintenance } of items) {
    if (message) printNote(`${name} is unavailable: ${message.replace(/\.$/, '')}.`);
    if (maintenance)
      printNote(
        `${name} is cordoned by a maintenance. ${[maintenance.phase, maintenance.reason, maintenance.message].filter(Boolean).join(': ')}`,
      );
  }
}

async function listVolumes(flags: Flags): Promise<void> {
  const { output, allNamespaces } = flags;
  if (flags.watch || flags.pool) throw new InputError('--watch and --pool do not go with volumes.');
  const { getVolumes } = await import('../../operations/volumes/get.ts');
  const items = await withSession((session) => getVolumes(session, flags));
  if (output === 'json' || output === 'yaml') return dataPrinter(output, false)(items);
  if (items.length > 0) console.log(formatVolumes(items, allNamespaces));
  else console.error(`There are no volumes in ${scopeOf(flags)}.`);
  for (const { name, message } of items) if (message) printNote(`${name}: ${message}`);
}

/** While watching, each batch of changes is one line of JSON, or one YAML document. */
function dataPrinter(format: 'json' | 'yaml', watching: boolean): (items: object[]) => Promise<void> {
  return async (items) => {
    if (format === 'json') return console.log(formatJson({ items }, watching ? 0 : 2));
    const { stringify } = await import('yaml');
    console.log(`${watching ? '---\n' : ''}${escapeControls(stringify({ items }, { lineWidth: 0 })).trimEnd()}`);
  };
}

function tablePrinter(kind: Kind, flags: Flags): Printer {
  const { output, allNamespaces, watch } = flags;
  const wide = output === 'wide';
  let widths: number[] | undefined;
  let withSource: boolean | undefined;
  return (items) => {
    if (items.length === 0)
      return console.error(
        `There are no ${kind === KINDS.kubernetes ? 'Kubernetes clusters' : kind.plural} in ${scopeOf(flags)}${watch ? ' yet' : ''}.`,
      );
    withSource ??= wide || items.some(({ source }) => source !== FILE_SOURCE);
    const columns: Column<Item>[] = [
      ...(allNamespaces ? [{ title: 'NAMESPACE', value: (item: Item) => item.namespace }] : []),
      { title: 'NAME', value: (item) => item.name },
      ...(withSource ? [{ title: 'SOURCE', value: (item: Item) => item.source }] : []),
      ...LAYOUTS[kind.name].columns.filter((column) => wide || !column.wide),
      { title: 'AGE', value: (item) => formatDuration(Date.now() - Date.parse(item.createdAt)) },
      ...(wide ? [{ title: 'MESSAGE', value: (item: Item) => item.message }] : []),
    ];
    const rows = items.map((item) => columns.map((column) => printable(String(column.value(item) ?? '-'))));
    const titles = columns.map(({ title }) => title);
    console.log(widths ? formatTable(rows, { titles, atLeast: widths }) : formatTable([titles, ...rows]));
    widths = measure([titles, ...rows], widths);
  };
}

const WATCH_MS = 500;
/** Longer than continue-as-new can leave a workflow out of a list. */
const GONE_AFTER_LOOKS = 3;

/** Prints each object again when it changes, and as `Gone` when it has left, until nobody reads any more. */
async function watch(session: Session, kind: Kind, options: GetOptions, first: Item[], print: Printer): Promise<void> {
  const textOf = ({ runId: _run, createdAt: _created, ...status }: Item): string => JSON.stringify(status);
  const known = new Map(first.map((item) => [item.workflowId, { item, missed: 0 }]));
  const { name, ...scope } = options;
  const closed = new AbortController();
  process.stdout.once('error', () => closed.abort());
  while (!closed.signal.aborted) {
    await sleep(WATCH_MS + known.size);
    await toleratingOutage(session, async () => {
      const items = (await get(session, kind, scope)).filter((item) => (name ?? item.name) === item.name);
      const changes = items.filter((item) => {
        const before = known.get(item.workflowId)?.item;
        return !before || textOf(before) !== textOf(item);
      });
      for (const entry of known.values()) entry.missed++;
      for (const item of items) known.set(item.workflowId, { item, missed: 0 });
      for (const { item } of [...known.values()].filter(({ missed }) => missed >= GONE_AFTER_LOOKS)) {
        known.delete(item.workflowId);
        changes.push({ ...item, phase: 'Gone', reason: null, message: null });
      }
      if (changes.length > 0) await print(changes);
    });
  }
}
