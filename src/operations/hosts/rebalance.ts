import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { rebalanceIdOf, type RebalanceInput } from '../../core/hosts.ts';
import { FILE_SOURCE, taskQueueOf, workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { cancelCommandOf } from '../../core/maintenance/protocol.ts';
import { VERSION_MEMO } from '../../core/memo.ts';
import type { Explained } from '../../core/reasons.ts';
import { readInventory } from '../../proxmox/hosts/inventory.ts';
import { siteOf } from '../../proxmox/hosts/place.ts';
import { planSpread } from '../../proxmox/hosts/spread.ts';
import { listMachinesAround } from '../../temporal/machines.ts';
import { readMaintenance } from '../../temporal/maintenance.ts';
import { readCordons } from '../../temporal/records.ts';
import { chooseCluster, type ClusterOptions } from '../clusters/get.ts';
import { InputError } from '../errors.ts';
import { checkWait, type GoalOptions, type Progress } from '../follow.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { followMoves } from './follow-moves.ts';
import { examine } from './forecast.ts';

export interface RebalanceOptions extends ClusterOptions, GoalOptions {
  /** Only make the plan. */
  dryRun?: boolean;
  /** Asked before anything moves. On false, nothing does. */
  confirm?: (plan: RebalancePlan) => Promise<boolean>;
}

export interface RebalancePlan {
  cluster: string;
  machines: (ObjectRef & { workflowId: string; from: string; to: string })[];
  /** Those that still crowd a host afterwards, and cannot leave it. */
  tied: (ObjectRef & { host: string; why: Explained })[];
  /** They take no machine. */
  cordoned: string[];
}

export interface RebalanceResult {
  plan: RebalancePlan;
  progress: Progress[];
}

/** Migrates the fewest machines that spread each pool, and each other spread group, evenly. */
export async function rebalance(session: Session, options: RebalanceOptions): Promise<RebalanceResult> {
  checkWait(options.wait);
  const { site, plan } = await planRebalance(session, options);
  const goesAhead = !options.dryRun && plan.machines.length > 0 && ((await options.confirm?.(plan)) ?? true);
  if (!goesAhead) return { plan, progress: [] };

  const moves = plan.machines.map(({ source, namespace, name, from, to }) => ({
    ref: { source, namespace, name },
    from,
    to,
  }));
  const workflowId = rebalanceIdOf(site);
  await (
    await session.temporal()
  ).workflow
    .start('rebalance', {
      ...{ workflowId, taskQueue: taskQueueOf(FILE_SOURCE), memo: VERSION_MEMO },
      args: [{ site, moves } satisfies RebalanceInput],
      staticSummary: `Rebalance cluster ${plan.cluster}`,
    })
    .catch((error: unknown) => {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      throw new InputError('A rebalance is under way. Run this again once `slipway get machines` shows no migration.');
    });
  return { plan, progress: await followMoves(session, workflowId, plan, options) };
}

function planRebalance(session: Session, options: ClusterOptions): Promise<{ site: string; plan: RebalancePlan }> {
  const { name: cluster, connection } = chooseCluster(session, options).spec;
  return withProxmox(session, [], async (clients) => {
    const [api, temporal] = await Promise.all([clients.connect(connection), session.temporal()]);
    const [site, clusterId, inventory, listed] = await Promise.all([
      siteOf(api),
      api.clusterId(),
      readInventory(api, { pci: true }),
      listMachinesAround(temporal),
    ]);
    const maintenance = await readMaintenance(temporal, site);
    if (maintenance?.isRunning)
      throw new InputError(
        `A maintenance is under way, and puts its machines back by itself. Wait for its end, or run \`${cancelCommandOf(maintenance.status)}\`.`,
      );
    const cordoned = await readCordons(temporal, site);
    for (const host of inventory.hosts) host.cordoned = cordoned.includes(host.name);
    const ours = listed.filter(({ vm }) => vm?.clusterId === clusterId);
    const { moves, tied } = await planSpread(inventory, ours, {
      examine: (machine, host) => examine(session, api, machine, { host, connection }),
      settings: {},
    });
    const machines = moves.map(({ ref, ...move }) => ({ ...ref, workflowId: workflowIdOf('machine', ref), ...move }));
    return { site, plan: { cluster, machines, tied: tied.map(({ ref, ...rest }) => ({ ...ref, ...rest })), cordoned } };
  });
}
