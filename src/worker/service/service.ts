import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import { FileSecrets } from '../home/file-secrets.ts';
import { makePrivateFolder } from '../home/folder.ts';
import type { Metrics } from '../metrics.ts';
import { builtAt } from '../process/build.ts';
import { aborted, pause } from '../process/signals.ts';
import { startDevServer, type DevServer, type DevServerOptions } from './dev-server.ts';
import { type ServiceFolder, type ServiceState, endServer, webhookMarkOf } from './folder.ts';
import type { Dial } from './gate.ts';
import { embeddedService } from './join.ts';
import { findIsolation } from './namespace.ts';
import { admitsFor } from './peer.ts';
import { keepClosedWorkflows } from './retention.ts';
import { openGates } from './service-gates.ts';
import type { EmbeddedSettings } from './settings.ts';
import { requireTrust } from './trust.ts';
import { hasWork } from './work.ts';

interface ServiceOptions {
  folder: ServiceFolder;
  env: NodeJS.ProcessEnv;
  settings: EmbeddedSettings;
  log: Logger;
  /** A service in the foreground never leaves by itself, and is never replaced. */
  foreground: boolean;
  signal: AbortSignal;
  onNotice: (message: string) => void;
  /** For a caller that serves the worker's metrics. */
  metrics?: Metrics;
  onReady?: (addresses: Addresses, inside: { client: Client; dialUi: Dial }) => void;
}

type Addresses = Pick<ServiceState, 'address' | 'ui'>;

const TICK_MS = 500;

/** Runs Temporal's dev server and a worker until `signal` or idleness ends them. False if another has the lock. */
export async function runService(options: ServiceOptions): Promise<boolean> {
  const { folder } = options;
  if (!folder.lock.acquire()) return false;
  const ending = new AbortController();
  const signal = AbortSignal.any([options.signal, ending.signal]);
  const housekeeping = setInterval(() => renewLockAndTrimLog(options, ending), TICK_MS);
  try {
    await serve({ ...options, env: folder.withWebhook(options.env, options.foreground), signal }, ending);
    return true;
  } catch (error) {
    if (error === signal.reason) return true;
    throw error;
  } finally {
    ending.abort();
    await endServer(folder);
    clearInterval(housekeeping);
    folder.lock.release();
  }
}

function renewLockAndTrimLog({ folder, log }: ServiceOptions, ending: AbortController): void {
  try {
    if (!folder.lock.renew()) throw new Error(`The lock in ${folder.path} was removed.`);
    folder.trimLog();
  } catch (error) {
    if (!ending.signal.aborted) log.error(`Stopping: ${(error as Error).message}`);
    ending.abort();
  }
}

async function serve(options: ServiceOptions, ending: AbortController): Promise<void> {
  const { folder, env, log, foreground, signal, onNotice } = options;
  const { idleMs } = options.settings;
  const unshare = await isolate(options);
  const isolated = unshare !== undefined;
  let serving = false;
  const onOutput = (line: string): void => log[serving ? 'warn' : 'debug']({ component: 'temporal' }, line);
  const serverOptions: DevServerOptions = { folder, env, unshare, signal, onNotice, onOutput };
  makePrivateFolder(new FileSecrets(folder.home).folder);
  let current = startDevServer(serverOptions);
  // The worker's modules load while the server starts.
  const [server, { startWorker }] = await Promise.all([current, import('../run.ts')]);
  const gates = await openGates({
    ports: options.settings.ports,
    admits: admitsFor(isolated),
    // A connection that comes during a restart waits for the new server.
    dial: async (port) => (await current).dial(port),
    onNotice,
  });
  const { addresses } = gates;
  const state = { ...addresses, builtAt: builtAt(), foreground, isolated, webhook: webhookMarkOf(env) };
  const publish = (): void => folder.publish(state);
  const worker = startWorker({
    env,
    log,
    metrics: options.metrics,
    findTemporal: () => Promise.resolve(embeddedService(addresses)),
  });
  const serverKept = keepServerUp(server, () => (current = startDevServer(serverOptions)), options);
  try {
    const client = await Promise.race([worker.ready, serverKept]);
    if (!client) return;
    await keepClosedWorkflows(client);
    serving = true;
    publish();
    options.onReady?.(addresses, { client, dialUi: async () => (await current).dial('ui') });
    await Promise.race([worker.done, serverKept, untilIdle(options, client, foreground ? 0 : idleMs, publish)]);
  } finally {
    serving = false;
    folder.withdraw();
    await worker.stop();
    gates.close();
    // First, or the server would be started again.
    ending.abort();
    await endServer(folder);
    await current.then(({ ended }) => ended).catch(() => undefined);
  }
}

/** The command that makes the server's namespace. Undefined if there can be none, and the owner has accepted that. */
async function isolate({ folder, env, settings, log }: ServiceOptions): Promise<string[] | undefined> {
  const isolation = await findIsolation(env);
  if ('unshare' in isolation) return isolation.unshare;
  if (!settings.trustLocalUsers) requireTrust(folder, isolation.obstacle);
  log.warn(`Other users of this computer can reach the service (${isolation.obstacle})`);
  return undefined;
}

/** The gates stay open meanwhile, so nobody else can take their ports. */
async function keepServerUp(first: DevServer, start: () => Promise<DevServer>, options: ServiceOptions): Promise<void> {
  const { signal, log } = options;
  for (let running = first; ; running = await start()) {
    await Promise.race([running.ended, aborted(signal)]);
    if (signal.aborted) return;
    log.warn('The Temporal server ended; starting it again');
  }
}

async function untilIdle(options: ServiceOptions, client: Client, idleMs: number, publish: () => void): Promise<void> {
  const { folder, signal, log } = options;
  const isIdle = idleWatch(options, client, idleMs);
  while (await pause(TICK_MS, signal)) {
    if (!(await isIdle())) continue;
    folder.withdraw();
    if (folder.countClients() === 0) return log.info('Leaving, as there has been no client and no work');
    publish();
  }
}

/** Tells when the service has had neither a client nor work for a whole `idleMs`. */
function idleWatch({ folder, env }: ServiceOptions, client: Client, idleMs: number): () => Promise<boolean> {
  let [busyAt, askedAt] = [Date.now(), 0];
  const quiet = (): boolean => Date.now() - Math.max(busyAt, folder.lastVisit()) >= idleMs;

  return async () => {
    if (idleMs === 0 || folder.countClients() > 0) return false;
    if (quiet() || Date.now() - askedAt >= idleMs / 20) {
      askedAt = Date.now();
      const asking = client.withDeadline(Date.now() + 5000, () => hasWork(client, !!env.SLIPWAY_WEBHOOK_URL));
      // No answer is not "no work".
      if (await asking.catch(() => true)) busyAt = Date.now();
    }
    return quiet();
  };
}
