// Brings the workflows of another version up to this one, before a worker takes any work.
//
// Each run is read from its history, and replaced by a new run that has the upgraded record as its input. A replacement
// is one transaction, so an upgrade that is killed goes on with the runs that are left, and several workers can share it.
import { isGrpcServiceError, type Client, type WorkflowExecutionInfo } from '@temporalio/client';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Logger } from 'pino';
import { taskQueueOf } from '../core/ids.ts';
import { RECORD_VERSION } from '../core/memo.ts';
import { CONCURRENCY, unlessNotFound } from '../temporal/workflows.ts';
import { ServiceError } from '../worker/process/settings.ts';
import { requireNoEarlierWorker } from './earlier-workers.ts';
import { hasNeverRun, type Run } from './history.ts';
import { readRun, replaceRun } from './replace-run.ts';
import { replayRecords } from './replay.ts';
import { ENDED_TYPES, UPGRADES, type Upgrade } from './version-1/index.ts';

/** So many histories are held in memory at once. */
const BATCH = 250;
const BUSY_PAUSE_MS = 500;

export const UPGRADED = 'Slipway was upgraded.';

type Listed = Pick<WorkflowExecutionInfo, 'workflowId' | 'runId' | 'type'>;

export class Upgrader {
  readonly #temporal: Client;
  readonly #source: string;
  readonly #log: Logger;
  /** The runs that need no further look, by run id. */
  readonly #handled = new Set<string>();
  #workersRun = false;

  constructor(temporal: Client, source: string, log: Logger) {
    this.#temporal = temporal;
    this.#source = source;
    this.#log = log;
  }

  /** Fails with a transient `ServiceError` while Temporal is away, or a worker of an earlier release is not. */
  async upgradeAll(signal: AbortSignal): Promise<void> {
    try {
      // The list lags, so it is read until it shows nothing new.
      for (let runs; (runs = await this.#listEarlierRuns()).length > 0;) {
        await requireNoEarlierWorker(this.#temporal, this.#source);
        this.#log.info({ workflows: runs.length }, 'Upgrading the workflows of an earlier release');
        await this.#upgrade(runs, signal);
        for (const { runId } of runs) this.#handled.add(runId);
      }
    } catch (error) {
      const cause = error instanceof Error && isGrpcServiceError(error.cause) ? error.cause : error;
      throw isGrpcServiceError(cause)
        ? new ServiceError(`The upgrade was interrupted (${cause.details}).`, { transient: true })
        : error;
    }
  }

  /** For a run that a worker meets later, as when someone resets one from before the upgrade. */
  upgradeOne(
    { workflowId, runId, workflowType }: { workflowId: string; runId: string; workflowType: string },
    signal: AbortSignal,
  ): void {
    if (this.#handled.has(runId)) return;
    this.#handled.add(runId);
    this.#workersRun = true;
    this.#upgrade([{ workflowId, runId, type: workflowType }], signal).catch((err: unknown) => {
      this.#handled.delete(runId);
      this.#log.warn({ err, workflowId }, 'A workflow of an earlier release is not upgraded yet');
    });
  }

  async #listEarlierRuns(): Promise<Listed[]> {
    const query = `TaskQueue = '${taskQueueOf(this.#source)}' AND ExecutionStatus = 'Running'`;
    const runs: Listed[] = [];
    for await (const { workflowId, runId, type, memo } of this.#temporal.workflow.list({ query, pageSize: 1000 })) {
      const version = Number(memo?.version ?? 1);
      if (!(type in UPGRADES || ENDED_TYPES.includes(type)) || this.#handled.has(runId)) continue;
      if (version > RECORD_VERSION)
        throw new ServiceError(`A later release of Slipway has run ${workflowId}. Use that release.`);
      if (version < RECORD_VERSION) runs.push({ workflowId, runId, type });
    }
    return runs;
  }

  async #upgrade(runs: Listed[], signal: AbortSignal): Promise<void> {
    for (const [type, upgrade] of Object.entries(UPGRADES)) {
      const left = runs.filter((run) => run.type === type).map(({ workflowId }) => workflowId);
      while (left.length > 0) {
        signal.throwIfAborted();
        const again = await this.#replaceBatch(left.splice(0, BATCH), upgrade);
        if (left.length === 0 && again.length > 0) await sleep(BUSY_PAUSE_MS);
        left.push(...again);
      }
    }
    await pLimit(CONCURRENCY).map(
      runs.filter(({ type }) => ENDED_TYPES.includes(type)),
      async ({ workflowId, runId }) => {
        const run = this.#temporal.workflow.getHandle(workflowId, runId);
        const { memo } = (await run.describe().catch(unlessNotFound)) ?? {};
        if (memo?.version !== RECORD_VERSION) await run.terminate(UPGRADED).catch(unlessNotFound);
      },
    );
  }

  /** Returns those that must be read again. */
  async #replaceBatch(workflowIds: string[], upgrade: Upgrade): Promise<string[]> {
    const temporal = this.#temporal;
    const read = await pLimit(CONCURRENCY).map(workflowIds, (id) => readRun(temporal, id, this.#workersRun));
    const runs = read.filter((run) => typeof run === 'object').filter((run) => !hasNeverRun(run));
    const records = await replayRecords(upgrade.isReplayed ? runs : []);
    const changed = await pLimit(CONCURRENCY).map(runs, async (run) => {
      const { workflowId } = run;
      const record = records.get(workflowId);
      if (record instanceof Error) {
        this.#log.error({ err: record, workflowId }, UNREADABLE);
        return [];
      }
      const input = await upgrade.inputOf(run, { record, now: Date.now(), readRun: (id) => this.#latestRun(id) });
      // The second argument keeps what was read, in the new run's own history.
      const args = record ? [input, { recordBeforeUpgrade: record }] : [input];
      return (await replaceRun(temporal, run, args, upgrade.memoOf?.(input))) ? [] : [workflowId];
    });
    return [...workflowIds.filter((_, index) => read[index] === 'busy'), ...changed.flat()];
  }

  async #latestRun(workflowId: string): Promise<Run> {
    const history = await this.#temporal.workflow.getHandle(workflowId).fetchHistory().catch(unlessNotFound);
    return { workflowId, events: history?.events ?? [] };
  }
}

const UNREADABLE =
  'The record of this workflow cannot be read, so it is left as it is and does nothing. To go on without the record, ' +
  'terminate it in the Temporal UI, and run `slipway apply --adopt`.';
