import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import { builtAt } from '../process/build.ts';
import { FileSecrets } from '../secret-stores/file-secrets.ts';
import { aborted, pause } from '../process/signals.ts';
import { makePrivateFolder } from '../process/private-files.ts';
import { findProgram } from './programs.ts';
import type { EmbeddedSettings } from './settings.ts';
import { LOOPBACK, startDevServer, startOnFreePorts, type DevServer, type DevServerOptions } from './dev-server.ts';
import type { ServiceFolder } from './folder.ts';
import { IdleWatch } from './idle.ts';
import { embeddedService } from './join.ts';
import { endServer } from './stop.ts';

export interface ServiceOptions {
  folder: ServiceFolder;
  env: NodeJS.ProcessEnv;
  settings: EmbeddedSettings;
  log: Logger;
  /** A service in the foreground never leaves by itself, and is never replaced. */
  foreground: boolean;
  signal: AbortSignal;
  onNotice: (message: string) => void;
  onReady?: (addresses: { address: string; ui: string }) => void;
}

const TICK_MS = 500;

/** Runs Temporal's dev server and a worker until `signal` or idleness ends them. False if another has the lock. */
export async function runService(options: ServiceOptions): Promise<boolean> {
  const { folder } = options;
  if (!folder.lock.acquire()) return false;
  const ending = new AbortController();
  const signal = AbortSignal.any([options.signal, ending.signal]);
  const housekeeping = setInterval(() => renewLockAndTrimLog(options, ending), TICK_MS);
  try {
    await serve({ ...options, signal });
    return true;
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

async function serve(options: ServiceOptions): Promise<void> {
  const { ports, idleMs } = options.settings;
  const { folder, env, log, foreground } = options;
  const program = await findProgram('temporal', { env, onInstall: options.onNotice });
  let serving = false;
  const onOutput = (line: string): void => log[serving ? 'warn' : 'debug']({ component: 'temporal' }, line);
  const serverOptions = { program, folder, env, onOutput };
  makePrivateFolder(new FileSecrets(folder.home).folder);
  // The worker's modules load while the server starts.
  const [server, { startWorker }] = await Promise.all([
    startOnFreePorts(serverOptions, ports),
    import('../worker/run.ts'),
  ]);
  const addresses = { address: `${LOOPBACK}:${server.ports.grpc}`, ui: `http://${LOOPBACK}:${server.ports.ui}` };
  const state = { ...addresses, builtAt: builtAt(), foreground };
  const publish = (): void => folder.publish(state);
  const worker = startWorker({ env, log, findTemporal: () => Promise.resolve(embeddedService(addresses)) });
  const serverKept = keepServerUp(server, serverOptions, options);
  try {
    const client = await Promise.race([worker.ready, serverKept]);
    if (!client) return;
    serving = true;
    publish();
    options.onReady?.(addresses);
    await Promise.race([worker.done, serverKept, untilIdle(options, client, foreground ? 0 : idleMs, publish)]);
  } finally {
    serving = false;
    folder.withdraw();
    await worker.stop();
  }
}

/** On the same ports, so that the worker and any waiting command find it again. */
async function keepServerUp(first: DevServer, server: DevServerOptions, options: ServiceOptions): Promise<void> {
  const { signal, log } = options;
  for (let running = first; ; running = await startDevServer(server, first.ports)) {
    await Promise.race([running.ended, aborted(signal)]);
    if (signal.aborted) return;
    log.warn('The Temporal server ended; starting it again');
  }
}

async function untilIdle(options: ServiceOptions, client: Client, idleMs: number, publish: () => void): Promise<void> {
  const { folder, signal, log } = options;
  const watch = new IdleWatch(folder, client, idleMs);
  while (await pause(TICK_MS, signal)) {
    if (!(await watch.isIdle())) continue;
    folder.withdraw();
    if (folder.countClients() === 0) return log.info('Leaving, as there has been no client and no work');
    publish();
  }
}
