import type { Volume } from '../../operations/volumes/get.ts';
import { Consent } from '../consent.ts';
import { EXIT } from '../exit.ts';
import { formatVolumes } from '../layouts/tables.ts';
import { perform } from '../session.ts';
import { formatTable } from '../table.ts';
import { formatJson, printable } from '../text.ts';

interface Flags {
  namespace?: string;
  output?: 'json';
}

export async function remove(
  names: `volume/${string}`[],
  { output, ...flags }: Flags & { yes?: boolean; forget?: boolean },
): Promise<number> {
  const consent = new Consent('delete', flags);
  const confirm = (volumes: Volume[]): Promise<boolean> => {
    console.error(formatVolumes(volumes));
    return consent.ask(
      `Destroy ${volumes.length === 1 ? 'this volume and its' : 'these volumes and their'} data, for good?`,
    );
  };
  const options = { names, namespace: flags.namespace, forget: flags.forget, confirm: flags.yes ? undefined : confirm };
  const items = await perform('deleteVolumes', options);
  if (consent.declined) return consent.exitCode(EXIT.failed, 'Nothing was deleted.');
  const rows = items.map(({ action, state, item }) => [
    `volume/${item.name}`,
    action === 'absent' ? 'not found' : state === 'done' ? 'deleted' : 'not gone',
  ]);
  console.log(output ? formatJson({ items }) : formatTable(rows, { titles: [] }));
  for (const { item, problem } of items)
    if (problem) console.error(printable(`error: volume/${item.name}: ${problem}`));
  return items.some(({ state }) => state === 'failed') ? EXIT.failed : EXIT.done;
}

export async function describe(name: string, { namespace, output }: Flags): Promise<void> {
  const volumes = await perform('getVolumes', { name, namespace });
  if (output) return console.log(formatJson({ item: volumes[0] }));
  const factsOf = (volume: Volume): string[][] =>
    Object.entries({
      ...{ Name: name, Namespace: volume.namespace, Cluster: volume.cluster, Machine: volume.machine },
      ...{ Serial: volume.disk, State: volume.state, Host: volume.host, VMID: volume.vmid },
      ...{ Storage: volume.storage, Size: volume.size, Message: volume.message },
    }).flatMap(([label, value]) => (value ? [[`${label}:`, String(value)]] : []));
  console.log(volumes.map((volume) => formatTable(factsOf(volume), { titles: [] })).join('\n\n'));
}
