// A page in the Temporal UI that shows how full a site's hosts are. The observer sends it the figures.
import { condition } from '@temporalio/workflow';
import {
  fractionOf,
  LOADS_EVERY_MS,
  LOADS_SIGNAL,
  type HostLoad,
  type HostLoads,
  type Share,
} from '../../core/host-loads.ts';
import { escapeMarkdown, paragraphs, table, utcOf } from '../../core/markdown.ts';
import { nothing } from '../../core/schema.ts';
import { GiB } from '../../core/sizes.ts';
import { onSignal, refuseOtherSignals } from '../entity/messages.ts';
import { checkStart, continueWith, isLongRun, unlessShared } from '../entity/run.ts';
import { showDetails } from '../entity/visibility.ts';

const HOSTS_SHOWN = 40;

/** It ends once no figures come, as when the site has no machine left. */
export async function hosts(carried?: HostLoads): Promise<void> {
  checkStart(carried, nothing, () => unlessShared('hosts'));
  let [latest, shown] = [carried, undefined as HostLoads | undefined];
  onSignal(LOADS_SIGNAL, (loads) => (latest = loads));
  refuseOtherSignals();
  while (await condition(() => latest !== shown, 3 * LOADS_EVERY_MS)) {
    shown = latest;
    if (shown) showDetails(detailsOf(shown));
    if (isLongRun()) await continueWith(latest);
  }
}

function detailsOf({ cluster, readAt, hosts }: HostLoads): string {
  const fullness = ({ memoryBytes, diskBytes }: HostLoad): number =>
    Math.max(fractionOf(memoryBytes), fractionOf(diskBytes));
  const rows = hosts.toSorted((a, b) => fullness(b) - fullness(a)).map(rowOf);
  return paragraphs(
    `**The hosts of ${escapeMarkdown(cluster)}**, fullest first, at ${utcOf(readAt)}`,
    table([['HOST', 'MEMORY', 'GiB', 'VCPUS', 'DISK', ''], ...rows.slice(0, HOSTS_SHOWN)]),
    rows.length > HOSTS_SHOWN && `${rows.length - HOSTS_SHOWN} more are less full.`,
    'Memory and vCPUs are what the guests have been given. Disk is what is in use on the fullest storage. ' +
      '`slipway get hosts -A` also shows what each storage has promised.',
  );
}

function rowOf({ name, states, memoryBytes, cpus, diskBytes }: HostLoad): string[] {
  const percent = (share?: Share): string => (share?.of ? `${Math.round(100 * fractionOf(share))}%` : '-');
  const gibibytes = (bytes: number): number => Math.round(bytes / GiB);
  return [
    ...[name, percent(memoryBytes), `${gibibytes(memoryBytes.taken)} of ${gibibytes(memoryBytes.of) || '?'}`],
    ...[`${cpus.taken} on ${cpus.of || '?'}`, percent(diskBytes), states.join(',')],
  ];
}
