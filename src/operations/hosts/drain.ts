import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { drainIdOf, type DrainInput, type HostAccess } from '../../core/hosts.ts';
import { FILE_SOURCE, taskQueueOf } from '../../core/ids.ts';
import { VERSION_MEMO } from '../../core/memo.ts';
import { chooseCluster } from '../clusters/get.ts';
import { InputError } from '../errors.ts';
import { type GoalOptions, checkWait, type Progress } from '../follow.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { findHost, heedMaintenance, type HostOptions } from './cordon.ts';
import { followMoves } from './follow-moves.ts';
import { planDrain, type DrainPlan } from './plan-drain.ts';

export interface DrainOptions extends HostOptions, GoalOptions {
  /** Have the pool members that cannot move replaced, which destroys their VMs. */
  replace?: boolean;
  /** Protected members too. */
  unprotect?: boolean;
  /** Also those whose Nodes hold the only copy of a PersistentVolume. */
  deleteLocalData?: boolean;
  /** Only make the plan. */
  dryRun?: boolean;
  /** Asked before anything is done. On false, nothing is. */
  confirm?: (plan: DrainPlan) => Promise<boolean>;
}

export interface DrainResult {
  plan: DrainPlan;
  /** One for each of our machines. One that stays and runs has `failed`, with a `reason` and a `problem`. */
  progress: Progress[];
}

/** Cordons the host, and moves our machines off it. */
export async function drain(session: Session, options: DrainOptions): Promise<DrainResult> {
  checkWait(options.wait);
  const { spec } = chooseCluster(session, options);
  const { on, plan } = await withProxmox(session, [], async (clients) => {
    const { connection } = spec;
    const on = { ...(await findHost(session, await clients.connect(connection), options.host)), connection };
    return { on, plan: await planDrain(session, clients, spec.name, on, options) };
  });
  if (options.dryRun || (options.confirm && !(await options.confirm(plan)))) return { plan, progress: [] };
  await heedMaintenance(await session.temporal(), on, true);
  await startDrain(session, on, plan, options);
  return { plan, progress: await followMoves(session, drainIdOf(on), plan, options) };
}

/** One that is under way is followed, unless this one was to destroy something. */
async function startDrain(
  session: Session,
  on: HostAccess,
  plan: DrainPlan,
  { namespace = 'default', unprotect, deleteLocalData, confirm }: DrainOptions,
): Promise<void> {
  const replace = plan.machines.filter(({ replaceable }) => replaceable).map(({ workflowId }) => workflowId);
  const withLocalData = confirm && plan.machines.flatMap(({ workflowId, vm }) => (vm?.hasLocalData ? workflowId : []));
  const cluster = { namespace, name: plan.cluster };
  try {
    await (
      await session.temporal()
    ).workflow.start('drain', {
      ...{ workflowId: drainIdOf(on), taskQueue: taskQueueOf(FILE_SOURCE), memo: VERSION_MEMO },
      args: [{ ...on, cluster, replace, unprotect, deleteLocalData, withLocalData } satisfies DrainInput],
      staticSummary: `Drain ${on.host} of cluster ${plan.cluster}`,
    });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    if (replace.length > 0)
      throw new InputError(
        `${on.host} is being drained already. Follow that without --replace, and then run this again.`,
      );
  }
}
