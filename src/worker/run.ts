import type { Client } from '@temporalio/client';
import { GracefulShutdownPeriodExpiredError, NativeConnection, Worker, type InjectedSinks } from '@temporalio/worker';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import { InstallationClients } from '../activities/dependencies.ts';
import { createActivities } from '../activities/index.ts';
import { createWebhookActivities } from '../activities/webhook.ts';
import { FILE_SOURCE, taskQueueOf } from '../core/ids.ts';
import type { SchedulerSettings } from '../core/scheduler/rules.ts';
import { VERSION_MARK } from '../migrations/earlier-workers.ts';
import { Upgrader } from '../migrations/upgrade.ts';
import { openClient } from '../temporal/client.ts';
import { dataConverter } from '../temporal/compression.ts';
import { remoteService, type TemporalService } from '../temporal/settings.ts';
import type { UpgradeSinks } from '../workflows/entity/run.ts';
import type { EventSinks } from '../workflows/events/record.ts';
import type { ClusterOptions } from './cluster-source.ts';
import { keepAsker, passingAskerOn } from './events/askers.ts';
import { EventRecorder } from './events/recorder.ts';
import { eventSettings } from './events/settings.ts';
import { EventLog } from './home/event-log.ts';
import { slipwayHome } from './home/folder.ts';
import type { Metrics } from './metrics.ts';
import { keepObserving } from './observing.ts';
import { builtAt, WORKFLOW_BUNDLE } from './process/build.ts';
import { createLog } from './process/log.ts';
import { ServiceError } from './process/settings.ts';
import { aborted, pause } from './process/signals.ts';
import { installRuntime } from './runtime.ts';
import { registerSearchAttributes } from './search-attributes.ts';
import { readImageLimit, WORKER_TUNING } from './settings.ts';
import { announceStore, fileSource, type Source } from './source.ts';

export interface WorkerOptions {
  /** For `TEMPORAL_*` and `SLIPWAY_*`. Default: the process's. */
  env?: NodeJS.ProcessEnv;
  log?: Logger;
  /** Called once the other options have been checked. Default: the remote service that `env` names. */
  findTemporal?: () => Promise<TemporalService | undefined>;
  /** Serves this management cluster in place of applied files. */
  cluster?: ClusterOptions;
  schedulerSettings?: SchedulerSettings;
  /** `HOST:PORT` for /healthz, /readyz and /metrics. */
  healthAddress?: string;
  /** For a caller that serves the metrics itself, and closes them. */
  metrics?: Metrics;
}

export interface RunningWorker {
  /** The worker's client, once it takes work. Undefined if it was stopped before that. */
  ready: Promise<Client | undefined>;
  /** Resolves after `stop`, and rejects if the worker cannot go on. */
  done: Promise<void>;
  /** Returns once all is shut down, whatever `done` says. */
  stop(): Promise<void>;
}

const MAX_WAIT_MS = 2000;
const PROBE_TIMEOUT_MS = 900;

/** Waits for Temporal if it is not there yet, and outlasts its outages. */
export function startWorker(options: WorkerOptions = {}): RunningWorker {
  const stopping = new AbortController();
  const run = new WorkerProcess(options, stopping.signal);
  const serving = run.start();
  const done = serving.then((started) => started?.polling).finally(() => run.close());
  const ended = done.catch(() => undefined);
  const ready = serving.then((started) => started?.client);
  ready.catch(() => undefined);
  return {
    ready,
    done,
    stop() {
      stopping.abort();
      return ended;
    },
  };
}

class WorkerProcess {
  readonly #options: WorkerOptions;
  readonly #env: NodeJS.ProcessEnv;
  readonly #log: Logger;
  readonly #signal: AbortSignal;
  readonly #closers: (() => unknown)[] = [];
  #notReady = (): Promise<string[]> => Promise.resolve(['The worker is starting.']);

  constructor(options: WorkerOptions, signal: AbortSignal) {
    this.#options = options;
    this.#env = options.env ?? process.env;
    this.#log = options.log ?? createLog(this.#env);
    this.#signal = signal;
  }

  async start(): Promise<{ client: Client; polling: Promise<void> } | undefined> {
    try {
      return await this.#start();
    } catch (error) {
      if (error === this.#signal.reason) return undefined;
      throw error;
    }
  }

  async close(): Promise<void> {
    for (const close of this.#closers.reverse()) {
      // A connection that a forced shutdown left in use cannot be closed, and goes with the process.
      await Promise.resolve()
        .then(close)
        .catch((err: unknown) => this.#log.debug({ err }, 'Something could not be closed'));
    }
  }

  async #start(): Promise<{ client: Client; polling: Promise<void> }> {
    builtAt();
    installRuntime(this.#log);
    const settings = eventSettings(this.#env);
    const source = await this.#openSource();
    const metrics = await this.#serveHealth();
    const name = await this.#retrying(() => source.name());
    const service = await this.#findTemporal();
    const client = await this.#retrying(() => openClient(service));
    this.#closers.push(() => client.connection.close());
    await this.#retrying(() => registerSearchAttributes(client));
    await this.#retrying(async () => source.migrate?.(client, this.#log));
    const connection = await this.#retrying(() => connectNatively(service));
    this.#closers.push(() => connection.close());

    const upgrader = new Upgrader(client, name, this.#log);
    await this.#retrying(() => upgrader.upgradeAll(this.#signal));

    const { schedulerSettings = {} } = this.#options;
    const dependencies = {
      source: name,
      secrets: source.secrets,
      seeds: source.seeds,
      kubernetes: source.kubernetes,
      temporal: passingAskerOn(client),
      clients: new InstallationClients(source.secrets, client),
      schedulerSettings,
      imageLimit: readImageLimit(this.#env),
    };
    const store = name === FILE_SOURCE ? await announceStore(client, this.#env, this.#log) : undefined;
    const events = new EventLog(slipwayHome(this.#env));
    const recorder = new EventRecorder({ ...settings, events, temporal: client, source: name, log: this.#log });
    const worker = await Worker.create({
      ...WORKER_TUNING,
      // It begins as the SDK's own does.
      identity: [`${process.pid}@${hostname()}`, VERSION_MARK, store?.mark].join(' ').trim(),
      connection,
      dataConverter,
      namespace: service.namespace,
      taskQueue: taskQueueOf(name),
      workflowBundle: { codePath: WORKFLOW_BUNDLE },
      activities: {
        ...createActivities(dependencies),
        ...source.activities?.(dependencies),
        ...store?.activities,
        ...createWebhookActivities(settings.webhook),
      },
      sinks: {
        ...recorder.sinks,
        upgrade: { check: { callDuringReplay: true, fn: (run) => upgrader.upgradeOne(run, this.#signal) } },
      } satisfies InjectedSinks<UpgradeSinks & EventSinks>,
      interceptors: { activity: [keepAsker, ...(metrics ? [metrics.timeSteps] : [])] },
    });
    metrics?.describeSource(client, name);
    this.#closers.push(recorder.keepUp());
    this.#closers.push(keepObserving(client, name, this.#log));
    const watches = source.watch?.(name, client, this.#log);
    this.#closers.push(() => watches?.stop());
    this.#notReady = async () => [...(await probe(client, service)), ...(watches?.notReady() ?? [])];
    this.#log.info({ source: name, temporal: service.address, namespace: service.namespace }, 'The worker is ready');
    return { client, polling: this.#poll(worker) };
  }

  async #poll(worker: Worker): Promise<void> {
    const running = worker.run();
    await Promise.race([running, aborted(this.#signal)]);
    this.#notReady = () => Promise.resolve(['The worker is stopping.']);
    if (worker.getState() === 'RUNNING') worker.shutdown();
    await running.catch((error: unknown) => {
      if (!(error instanceof GracefulShutdownPeriodExpiredError)) throw error;
      this.#log.warn('Some work did not end in time; Temporal will hand it out again');
    });
    this.#log.info('The worker has stopped');
  }

  async #openSource(): Promise<Source> {
    const { cluster } = this.#options;
    if (!cluster) return fileSource(this.#env);
    const source = (await import('./cluster-source.ts')).clusterSource(cluster, this.#env);
    this.#closers.push(() => source.close?.());
    return source;
  }

  async #serveHealth(): Promise<Metrics | undefined> {
    const address = this.#options.healthAddress;
    if (address === undefined) return this.#options.metrics;
    const health = await (
      await import('./health.ts')
    ).serveHealth(address, () => this.#notReady(), this.#options.metrics);
    this.#closers.push(() => health.close());
    this.#log.info({ port: health.port }, 'Serving /healthz, /readyz and /metrics');
    return health.metrics;
  }

  async #findTemporal(): Promise<TemporalService> {
    const { findTemporal } = this.#options;
    const service = findTemporal ? await findTemporal() : remoteService(this.#env);
    if (!service) throw new ServiceError('There is no Temporal service. Set TEMPORAL_ADDRESS.');
    this.#closers.push(() => service.release?.());
    return service;
  }

  /** Repeats a step for as long as waiting may cure it. Each new obstacle is logged once, and shown by /readyz. */
  async #retrying<T>(step: () => Promise<T>): Promise<T> {
    let reported: string | undefined;
    for (let waitMs = 100; ; waitMs = Math.min(2 * waitMs, MAX_WAIT_MS)) {
      this.#signal.throwIfAborted();
      try {
        return await step();
      } catch (error) {
        if (!(error instanceof ServiceError && error.transient)) throw error;
        if (error.message !== reported) this.#log.warn(`Waiting: ${error.message}`);
        reported = error.message;
        this.#notReady = () => Promise.resolve(error.isStandby ? [] : [error.message]);
        await pause(waitMs, this.#signal);
      }
    }
  }
}

function connectNatively({ address, tls, apiKey, metadata }: TemporalService): Promise<NativeConnection> {
  return NativeConnection.connect({ address, tls, apiKey, metadata }).catch((error: Error) => {
    throw new ServiceError(`Temporal at ${address} cannot be reached (${error.message}).`, { transient: true });
  });
}

function probe({ connection }: Client, { address }: TemporalService): Promise<string[]> {
  const silent = [`Temporal at ${address} does not answer.`];
  const asking = connection.withDeadline(Date.now() + PROBE_TIMEOUT_MS, () =>
    connection.workflowService.getSystemInfo({}),
  );
  const late = new Promise<string[]>((resolve) => setTimeout(resolve, PROBE_TIMEOUT_MS, silent).unref());
  return Promise.race([asking.then(() => []).catch(() => silent), late]);
}
