import { identityOf } from '../../core/asker.ts';
import { objectOf, type SlipwayEvent } from '../../core/events/event.ts';
import { perform, printNote } from '../session.ts';
import { formatTable, measure } from '../table.ts';
import { formatJson, scopeOf } from '../text.ts';

interface Flags {
  namespace?: string;
  allNamespaces?: boolean;
  since?: number;
  watch?: boolean;
  output?: 'json';
}

export async function run(name: string | undefined, flags: Flags): Promise<void> {
  const { namespace, allNamespaces, since: sinceMs, output } = flags;
  const options = { name, namespace, allNamespaces, sinceMs, onNote: printNote };
  const print = output ? printLine : tablePrinter(flags);
  if (flags.watch) {
    // It goes on until nobody reads any more.
    const closed = new AbortController();
    process.stdout.once('error', () => closed.abort());
    return void (await perform('events', { ...options, onEvents: print, signal: closed.signal }));
  }
  const items = await perform('events', options);
  if (output) console.log(formatJson({ items }));
  else if (items.length > 0) print(items);
  else
    console.error(
      `No events${name ? ` of ${name}` : ''} in ${scopeOf(flags)}${sinceMs === undefined ? '' : ' in that time'}.`,
    );
}

/** While watching, each batch is one line of JSON. */
const printLine = (items: SlipwayEvent[]): void => console.log(formatJson({ items }, 0));

/** Later rows keep to the columns of the earlier ones. */
function tablePrinter({ allNamespaces, watch }: Flags): (events: SlipwayEvent[]) => void {
  const titles = ['TIME', ...(allNamespaces ? ['NAMESPACE'] : []), 'OBJECT', 'EVENT', 'BY', 'MESSAGE'];
  // While watching, the first rows leave room for later ones.
  let widths = watch ? [20, ...(allNamespaces ? [9] : []), 24, 10, 12] : [];
  let hasTitles = false;
  return (events) => {
    const rows = events.map((event) => [
      `${event.time.slice(0, 19)}Z`,
      ...(allNamespaces ? [event.namespace ?? '-'] : []),
      ...[objectOf(event), event.event, whoOf(event)],
      event.reason ? `${event.reason}: ${event.message}` : event.message,
    ]);
    if (!hasTitles) rows.unshift(titles);
    console.log(formatTable(rows, { titles: hasTitles ? titles : undefined, atLeast: widths }));
    [widths, hasTitles] = [measure(rows, widths), true];
  };
}

const whoOf = ({ by, via }: SlipwayEvent): string => (by && via === 'ui' ? identityOf({ by, via }) : (by ?? '-'));
