import type { ClusterOptions } from '../../operations/clusters/get.ts';
import type { RebalancePlan } from '../../operations/hosts/rebalance.ts';
import { EXIT } from '../exit.ts';
import type { WaitFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { confirm as askOnTerminal, printNote, perform } from '../session.ts';
import { formatTable } from '../table.ts';
import { count, formatJson, nameIn } from '../text.ts';

type Flags = ClusterOptions & WaitFlags & { dryRun?: boolean; yes?: boolean; output?: 'json' };

export async function run(flags: Flags): Promise<number> {
  const { cluster, namespace = 'default', wait, dryRun } = flags;

  if (dryRun) {
    const { plan } = await perform('rebalance', { cluster, namespace, dryRun });
    if (flags.output) console.log(formatJson(plan));
    else if (plan.machines.length > 0) console.log(formatMoves(namespace, plan, process.stdout));
    console.error('This was a dry run, so nothing was changed.');
    return explainRest(namespace, plan);
  }
  let [rest, isDeclined]: [number, boolean] = [EXIT.done, false];
  async function confirm(plan: RebalancePlan): Promise<boolean> {
    console.error(formatMoves(namespace, plan, process.stderr));
    const asks = !flags.yes && process.stdin.isTTY;
    isDeclined = asks && !(await askOnTerminal(`Migrate ${count(plan.machines.length, 'machine')}?`));
    if (isDeclined) console.error('Nothing was changed.');
    return !isDeclined;
  }
  const code = await showProgress(flags, async (waiting) => {
    const { plan, progress } = await perform('rebalance', { cluster, namespace, wait, ...waiting, confirm });
    rest = explainRest(namespace, plan);
    return progress;
  });
  return isDeclined ? EXIT.failed : code || rest;
}

function formatMoves(namespace: string, { machines }: RebalancePlan, stream: NodeJS.WriteStream): string {
  const rows = machines.map((machine) => [nameIn(namespace, machine), machine.from, machine.to]);
  return formatTable([['NAME', 'FROM', 'TO'], ...rows], { stream });
}

/** Says what the migrations leave uneven, and returns the exit code for that. */
function explainRest(namespace: string, { machines, tied, cordoned }: RebalancePlan): number {
  if (machines.length === 0 && tied.length === 0) console.error('No migration would spread the machines better.');
  for (const one of tied)
    printNote(`${nameIn(namespace, one)} stays on ${one.host}: ${one.why.reason}: ${one.why.message}`);
  if (cordoned.length > 0) printNote(`Nothing moves to a cordoned host: ${cordoned.join(', ')}.`);
  return tied.length > 0 ? EXIT.failed : EXIT.done;
}
