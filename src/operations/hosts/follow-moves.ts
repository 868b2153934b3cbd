// Follows a drain or a rebalance, by the outcomes in its memo.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { OUTCOMES_MEMO, type DrainOutcome } from '../../core/hosts.ts';
import { parseWorkflowId, workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import { DEFAULT_TIMEOUT_MS, toleratingOutage, type GoalOptions, type Progress } from '../follow.ts';
import { KINDS } from '../kinds/index.ts';
import { look } from '../lookup.ts';
import type { Session } from '../session.ts';

const PAUSE_MS = 250;

export async function followMoves(
  session: Session,
  workflowId: string,
  plan: { cluster: string; machines: { workflowId: string }[] },
  { wait, timeoutMs = DEFAULT_TIMEOUT_MS, signal, onProgress }: GoalOptions,
): Promise<Progress[]> {
  const deadline = Date.now() + (wait === 'none' ? 0 : timeoutMs);
  const all = new Map<string, Progress>();
  const lastOutcomes = new Map<string, string>();
  let execution = 'RUNNING';

  async function refresh(): Promise<void> {
    const { status, memo } = await (await session.temporal()).workflow.getHandle(workflowId).describe();
    const outcomes = new Map(
      ((memo?.[OUTCOMES_MEMO] ?? []) as DrainOutcome[]).map((one) => [workflowIdOf('machine', one.ref), one]),
    );
    const ids = new Set([...plan.machines.map((machine) => machine.workflowId), ...outcomes.keys()]);
    // A machine that has moved may come back.
    const isOpen = (id: string): boolean =>
      all.get(id)?.state !== 'done' || lastOutcomes.get(id) !== JSON.stringify(outcomes.get(id));
    const open = [...ids].filter(isOpen);
    const latest = await pLimit(CONCURRENCY).map(open, (id) =>
      progressOf(session, parseWorkflowId(id) as ObjectRef, outcomes.get(id), status.name !== 'RUNNING'),
    );
    latest.forEach((progress) => progress && all.set(progress.item.workflowId, { ...progress, cluster: plan.cluster }));
    for (const id of open) lastOutcomes.set(id, JSON.stringify(outcomes.get(id)));
    execution = status.name;
  }

  for (;;) {
    await toleratingOutage(session, refresh);
    onProgress?.([...all.values()]);
    if (execution !== 'RUNNING' || Date.now() >= deadline) break;
    await sleep(PAUSE_MS + 10 * all.size, undefined, { signal }).catch(() => undefined);
    if (signal?.aborted) break;
  }
  const progress = [...all.values()];
  if (progress.some(({ state }) => state !== 'done')) return progress;
  if (execution === 'RUNNING' && wait !== 'none' && progress.length === 0)
    throw new Error(`${workflowId} has yet to make sure that the host is empty. Run this again to wait for it.`);
  // Until its last look at the host, nothing is sure.
  if (execution === 'RUNNING') return progress.map((one) => ({ ...one, state: 'waiting' }));
  // It may have failed at that look.
  await (await session.temporal()).workflow.getHandle(workflowId).result();
  return progress;
}

async function progressOf(
  session: Session,
  ref: ObjectRef,
  outcome: DrainOutcome | undefined,
  isOver: boolean,
): Promise<Progress | undefined> {
  const { item } = await look(session, KINDS.machines, ref);
  if (!item) return undefined;
  const known = { item, current: true, link: session.linkTo(item.workflowId) };
  const isWaiting = !outcome || outcome.action === 'replacing';
  if (isWaiting && isOver) {
    const problem = 'The work ended before this machine was done. Its history in Temporal says why. Run it again.';
    return { ...known, action: 'unchanged', state: 'failed', reason: 'AttemptInterrupted', problem };
  }
  switch (outcome?.action) {
    case undefined:
      return { ...known, action: 'moved', state: 'waiting' };
    case 'replacing': {
      const { item: pool } = await look(session, KINDS.pools, { ...ref, name: outcome.pool });
      const message = `Pool ${outcome.pool} replaces it. ${pool?.message ?? ''}`.trim();
      return { ...known, item: { ...item, message }, action: 'replaced', state: 'waiting' };
    }
    case 'stays': {
      if (isOver && outcome.isDown) return { ...known, action: 'unchanged', state: 'done' };
      // It may still be replaced.
      const state = isOver ? 'failed' : 'waiting';
      return { ...known, action: 'unchanged', state, reason: outcome.reason, problem: outcome.message };
    }
    default:
      return { ...known, action: outcome?.action === 'gone' ? 'deleted' : (outcome?.action ?? 'moved'), state: 'done' };
  }
}
