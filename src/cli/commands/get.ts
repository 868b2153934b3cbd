import { FILE_SOURCE } from '../../core/ids.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import { InputError } from '../../operations/errors.ts';
import type { GetOptions } from '../../operations/get.ts';
import { kindNamed, KINDS } from '../../operations/kinds/index.ts';
import type { Item, Kind } from '../../operations/kinds/kind.ts';
import { LAYOUTS, type Column } from '../layouts/index.ts';
import { formatBackups, formatHosts, formatClusters, formatVolumes } from '../layouts/tables.ts';
import { printNote, perform } from '../session.ts';
import { formatTable, measure } from '../table.ts';
import { scopeOf, escapeControls, formatDuration, formatJson, printable } from '../text.ts';

interface Flags extends GetOptions {
  output?: 'json' | 'yaml' | 'wide' | 'ansible' | 'ssh-config';
  watch?: boolean;
}

type Printer = (items: Item[]) => Promise<void> | void;

export async function run(kindName: string, name: string | undefined, flags: Flags): Promise<void> {
  if (flags.output === 'ansible' || flags.output === 'ssh-config')
    return printInventory(kindName, flags.output, { ...flags, name });
  if (/^clusters?$/i.test(kindName)) return listClusters({ ...flags, name });
  if (/^backups?$/i.test(kindName)) return listBackups({ ...flags, name });
  if (/^hosts?$/i.test(kindName)) return listHosts({ ...flags, name });
  if (/^volumes?$/i.test(kindName)) return listVolumes({ ...flags, name });
  const kind = kindNamed(kindName);
  const { output, watch: watching = false } = flags;
  const print = output === 'json' || output === 'yaml' ? dataPrinter(output, watching) : tablePrinter(kind, flags);
  const options = { ...filtersOf({ ...flags, name }), kind: kindName };
  if (!watching) return print(await perform('get', options));
  // It goes on until nobody reads any more.
  const closed = new AbortController();
  process.stdout.once('error', () => closed.abort());
  await perform('watch', { ...options, onItems: print, signal: closed.signal });
}

async function printInventory(kindName: string, format: 'ansible' | 'ssh-config', flags: Flags): Promise<void> {
  if (/^(cluster|host|backup|volume)s?$/i.test(kindName) || kindNamed(kindName) !== KINDS.machines || flags.watch)
    throw new InputError(`-o ${format} goes only with machines, and without --watch.`);
  const { hostsOf, INVENTORIES } = await import('../inventories.ts');
  const machines = await perform('get', { ...filtersOf(flags), kind: kindName });
  if (machines.length === 0) printNote('No machine matches.');
  process.stdout.write(INVENTORIES[format](hostsOf(machines as Item<MachineStatus>[], flags.allNamespaces ?? false)));
}

async function listClusters(flags: Flags): Promise<void> {
  const { output, allNamespaces } = flags;
  if (flags.watch) throw new InputError('Clusters change only when they are applied. Leave out --watch.');
  const items = await perform('getClusters', { ...filtersOf(flags), name: flags.name ?? flags.cluster });
  if (output === 'json' || output === 'yaml') await dataPrinter(output, false)(items);
  else if (items.length > 0) console.log(formatClusters(items, allNamespaces));
  else console.error(`No ProxmoxCluster has been applied in ${scopeOf(flags)}.`);
}

async function listBackups(flags: Flags): Promise<void> {
  const { output, allNamespaces } = flags;
  if (flags.watch || flags.pool || flags.cluster)
    throw new InputError('--watch, --pool and --cluster do not go with backups.');
  const items = await perform('getBackups', filtersOf(flags));
  if (output === 'json' || output === 'yaml') await dataPrinter(output, false)(items);
  else if (items.length > 0) console.log(formatBackups(items, { allNamespaces, wide: output === 'wide' }));
  else console.error(`There are no backups in ${scopeOf(flags)}.`);
}

async function listHosts(flags: Flags): Promise<void> {
  const { output, allNamespaces } = flags;
  if (flags.watch || flags.pool) throw new InputError('--watch and --pool do not go with hosts.');
  const items = await perform('getHosts', filtersOf(flags));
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
  const items = await perform('getVolumes', filtersOf(flags));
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

const filtersOf = ({ name, namespace, allNamespaces, cluster, pool }: Flags): GetOptions => ({
  ...{ name, namespace, allNamespaces, cluster, pool },
});
