import { describeGuest } from '../../core/hosts.ts';
import { cancelCommandOf, retryCommandOf } from '../../core/maintenance/protocol.ts';
import type { ClusterOptions } from '../../operations/clusters/get.ts';
import { InputError } from '../../operations/errors.ts';
import type { Following, MaintenanceProgress } from '../../operations/maintenance/follow.ts';
import type { HostPlan, MaintenancePlan, PlannedStep } from '../../operations/maintenance/plan.ts';
import { Consent, clusterNames } from '../consent.ts';
import { EXIT } from '../exit.ts';
import type { WaitFlags } from '../options.ts';
import { ask, perform } from '../session.ts';
import { formatTable } from '../table.ts';
import { count, formatJson, labelled, nameIn, paint, widthOf } from '../text.ts';

type FollowFlags = ClusterOptions & Pick<WaitFlags, 'wait'> & { timeout?: number; output?: 'json' };

type Flags = FollowFlags & { run?: string } & Partial<
    Record<'all' | 'reboot' | 'disrupt' | 'dryRun' | 'cancel' | 'yes', boolean>
  >;

export async function run(named: string[], flags: Flags): Promise<number> {
  const { all = false, run, reboot, disrupt, dryRun, cluster, namespace = 'default' } = flags;
  if (flags.cancel) {
    if (named.length > 0 || all || run !== undefined || reboot || disrupt || dryRun)
      throw new InputError('--cancel ends the whole maintenance, so it takes no hosts and none of its options.');
    return follow(flags, (following) => perform('cancelMaintenance', { cluster, namespace, ...following }));
  }
  if (all === named.length > 0) throw new InputError('Name the hosts to maintain, or give --all, but not both.');
  const options = { hosts: all ? ('all' as const) : named, run, reboot, disrupt, cluster, namespace };
  if (dryRun) {
    const { plan } = await perform('maintain', { ...options, dryRun });
    console.log(flags.output ? formatJson(plan) : await formatPlan(namespace, plan, process.stdout));
    console.error('This was a dry run, so nothing was changed.');
    return plan.hosts.some(isBlocked) ? EXIT.failed : EXIT.done;
  }

  const consent = new Consent('maintain', flags);
  consent.requireTerminal();
  return follow(flags, async (following) => {
    const confirm = async (plan: MaintenancePlan): Promise<boolean> => {
      console.error(await formatPlan(namespace, plan, process.stderr));
      return consent.ask(questionFor(plan, flags));
    };
    return (await perform('maintain', { ...options, ...following, confirm })).progress;
  });
}

export const goOn = ({ cluster, namespace, ...flags }: FollowFlags): Promise<number> =>
  follow(flags, (following) => perform('retryMaintenance', { cluster, namespace, ...following }));

const isBlocked = ({ obstacle, machines }: HostPlan): boolean =>
  !!obstacle || machines.some(({ action }) => action === 'halt');

function questionFor({ hosts, reboot }: MaintenancePlan, { disrupt }: Flags): string {
  const stopped = hosts.flatMap(({ machines }) => machines.filter(({ action }) => action === 'shutDown')).length;
  const others = reboot ? hosts.flatMap(({ otherGuests }) => otherGuests).length : 0;
  const costs = [
    stopped > 0 && `shut ${count(stopped, 'machine')} down meanwhile${disrupt ? ', undrained' : ''}`,
    others > 0 && `stop ${count(others, 'guest')} of other people`,
  ].filter(Boolean);
  const what = `${reboot ? 'Maintain and reboot' : 'Maintain'} ${count(hosts.length, 'host')}`;
  return `${[what, ...costs].join(costs.length > 1 ? ', ' : ', and ')}?`;
}

const WORDS: Record<Exclude<PlannedStep['action'], 'move'>, string> = {
  shutDown: 'shut down, and start again',
  rest: 'stay, stopped',
  halt: 'halt the maintenance',
  moveBack: 'move back',
  startAgain: 'start again',
};

/** The cure is for a drain. Here it is needed only for what would halt. */
const whyOf = ({ action, why }: PlannedStep): string =>
  why ? `${why.reason}: ${action === 'halt' ? why.message : why.message.replace(/(?<=\.) .*/, '')}` : '';

async function formatPlan(namespace: string, plan: MaintenancePlan, stream: NodeJS.WriteStream): Promise<string> {
  const line = (indent: string, text: string): string => labelled(indent, text, widthOf(stream));
  const sections = plan.hosts.map(({ host, machines, otherGuests, obstacle }) => {
    const rows = machines.map((one) => [
      nameIn(namespace, one),
      String(one.vmid ?? '-'),
      one.action === 'move' ? `move to ${one.to}, and back` : WORDS[one.action],
      whyOf(one),
    ]);
    const titles = ['NAME', 'VMID', 'PLAN', machines.some(({ why }) => why) ? 'WHY' : ''];
    const others = otherGuests.map(describeGuest).join(', ');
    return [
      line('', `${host} has ${count(machines.length, 'machine')} of Slipway's.`),
      rows.length > 0 && formatTable([titles, ...rows], { stream, indent: '  ' }),
      others &&
        line(
          '  ',
          `${plan.reboot ? "Its reboot stops other people's guests" : "Other people's guests are left running"}: ${others}.`,
        ),
      obstacle && line('  ', `Its turn would wait: ${obstacle.reason}: ${obstacle.message}`),
    ].filter(Boolean);
  });
  const describeCluster = await clusterNames();
  const heading = line('', `These hosts of ${describeCluster(namespace, plan.cluster)} are taken in turn.`);
  return [heading, ...sections.flat()].join('\n');
}

/** Progress is printed line by line, since the command's own output comes between. */
async function follow(
  { wait, timeout: timeoutMs, output }: FollowFlags,
  work: (following: Following) => Promise<MaintenanceProgress | undefined>,
): Promise<number> {
  const interruption = new AbortController();
  const interrupt = (): void => interruption.abort();
  let shown: string | undefined;
  function onProgress({ state, reason, message, done, hosts }: MaintenanceProgress): void {
    // Until the work has begun, Ctrl-C ends the command as usual.
    if (shown === undefined) process.once('SIGINT', interrupt);
    const text = state === 'waiting' && reason && reason !== 'WaitingForWorker' ? `${reason}: ${message}` : '';
    if (text && text !== shown) say(`[${Math.min(done.length + 1, hosts.length)}/${hosts.length}] `, text);
    shown = text;
  }
  async function onEmpty(host: string): Promise<boolean> {
    // A key that was pressed during the migrations is still in the terminal, and must not count.
    let answer: string | undefined = '';
    while (answer !== host && answer !== undefined)
      answer = await ask(`When your work on ${host} is done, type its name: `);
    if (answer === undefined) interrupt();
    return !interruption.signal.aborted;
  }

  const progress = await work({
    ...{ wait, timeoutMs, signal: interruption.signal, onProgress, output: output ? 'stderr' : 'stdout' },
    onEmpty: process.stdin.isTTY ? onEmpty : undefined,
  }).finally(() => process.off('SIGINT', interrupt));
  if (!progress) return (console.error('Nothing was changed.'), EXIT.failed);
  if (output) console.log(formatJson(progress));
  else printResult(progress);
  printAdvice(progress, wait === 'none');
  if (interruption.signal.aborted && progress.state !== 'done') return EXIT.interrupted;
  return progress.state === 'done' || (progress.state === 'waiting' && wait === 'none') ? EXIT.done : EXIT.failed;
}

const say = (label: string, text: string): void => console.error(labelled(label, text, widthOf(process.stderr)));

function printResult({ hosts, done, keptCordoned, host: current, phase }: MaintenanceProgress): void {
  const wordFor = (host: string): string =>
    done.includes(host)
      ? `maintained${keptCordoned.includes(host) ? ', and stays cordoned' : ''}`
      : host === current
        ? 'cordoned, not done'
        : phase === 'Cancelled'
          ? 'called off'
          : 'not begun';
  console.log(
    formatTable(
      hosts.map((host) => [host, wordFor(host)]),
      { titles: [] },
    ),
  );
}

function printAdvice(progress: MaintenanceProgress, isUnwatched: boolean): void {
  const { state, phase, reason, message, displaced, warnings, namespace, link } = progress;
  for (const warning of warnings) say('warning: ', warning);
  for (const machine of displaced)
    say(
      'warning: ',
      `${nameIn(namespace, machine)} has not gone back to ${machine.host}. ${machine.message} \`slipway rebalance\` restores the pools' spread.`,
    );
  if (phase === 'Done') return;
  if (state === 'done') return say('', message);
  if (!isUnwatched || state === 'failed') {
    const heading = [phase, reason].filter(Boolean).join(': ');
    console.error(`\n${paint(process.stderr, state === 'failed' ? 'red' : 'yellow', heading)}`);
    say('  ', message);
    if (link) console.error(`  History: ${link}`);
  }
  if (phase === 'Cancelled') return;
  if (phase === 'Halted')
    console.error(`  Retry:   ${retryCommandOf(progress)}\n  Cancel:  ${cancelCommandOf(progress)}`);
  else say('', 'The maintenance goes on. Run the same `slipway maintain` again to follow it.');
}
