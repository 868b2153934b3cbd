import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { get } from 'node:http';
import { createServer, type AddressInfo, type Server } from 'node:net';
import { availableParallelism } from 'node:os';
import { createInterface } from 'node:readline';
import { SEARCH_ATTRIBUTES } from '../model/search-attributes.ts';
import { ServiceError } from '../process/errors.ts';
import type { EmbeddedSettings } from './settings.ts';
import { pause } from '../process/signals.ts';
import type { ServiceFolder } from './folder.ts';
import { endServer } from './stop.ts';

type WantedPorts = EmbeddedSettings['ports'];
type Ports = WantedPorts & { http: number };

export interface DevServerOptions {
  program: string;
  folder: ServiceFolder;
  env: NodeJS.ProcessEnv;
  onOutput: (line: string) => void;
}

export interface DevServer {
  ports: Ports;
  /** Resolves when the process has ended. */
  ended: Promise<void>;
}

export const LOOPBACK = '127.0.0.1';
const POLL_MS = 15;
const START_LIMIT_MS = 120_000;

/** NORMAL would be quicker than FULL, but a power cut could then lose the record of a VM that exists. The cache is 64 MB. */
const PRAGMAS = ['journal_mode=WAL', 'synchronous=FULL', 'cache_size=-65536', 'temp_store=MEMORY'];
export const DYNAMIC_CONFIG = {
  'frontend.enableServerVersionCheck': false,
  'history.transferProcessorMaxPollRPS': 1000,
  'system.enableActivityEagerExecution': true,
  // The dev server's default reads the search attributes from the database several times in each call.
  'system.forceSearchAttributesCacheRefreshOnRead': false,
  // Partitions spread a queue over servers. On one server they only add writes and forwarding.
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
};

/** Another program may take a port between our look and the server's bind, so a failure is tried again. */
export async function startOnFreePorts(
  options: DevServerOptions,
  wanted: WantedPorts,
  attempts = 3,
): Promise<DevServer> {
  try {
    return await startDevServer(options, await choosePorts(wanted));
  } catch (error) {
    if (attempts === 1 || !/address already in use|can't set \w+ port/i.test((error as Error).message)) throw error;
    return startOnFreePorts(options, wanted, attempts - 1);
  }
}

/** Two dev servers would open one SQLite file and both write, so the caller must hold the lock. */
export async function startDevServer(options: DevServerOptions, ports: Ports): Promise<DevServer> {
  const { program, folder, env, onOutput } = options;
  await endServer(folder);
  // The shell becomes the server only once its pid is on record, so no crash can leave one that nobody knows of.
  const child = spawn('/bin/sh', ['-c', 'read -r go && exec "$@"', 'sh', program, ...argumentsOf(folder, ports)], {
    env: environmentOf(env),
    // Out of reach of Ctrl-C, which would stop it before the worker.
    detached: true,
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  await once(child, 'spawn');
  folder.recordServer(child.pid ?? 0);
  child.stdin.on('error', (error) => onOutput(error.message)).end('\n');

  let complaint = 'it gave no reason';
  createInterface(child.stderr).on('line', (line) => {
    if (/^(error|panic|fatal)\b/i.test(line)) complaint = line;
    onOutput(line);
  });
  const ended = once(child, 'close').then(() => undefined);
  const limit = setTimeout(() => child.kill('SIGKILL'), START_LIMIT_MS);
  const gone = new AbortController();
  void ended.then(() => gone.abort());
  let up = false;
  while (!up && (await pause(POLL_MS, gone.signal))) up = await isServing(ports.http, gone.signal);
  clearTimeout(limit);
  if (!up) throw new ServiceError(`${program} could not serve ${folder.database} (${complaint}).`);
  return { ports, ended };
}

/**
 * Asks on the HTTP port, which is ours alone: on the well-known gRPC port another server might answer. The server's
 * own banner would do too, but comes most of a second later.
 */
function isServing(port: number, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    get({ host: LOOPBACK, port, path: '/api/v1/namespaces/default', agent: false, signal }, (response) =>
      resolve(response.resume().statusCode === 200),
    ).on('error', () => resolve(false));
  });
}

function argumentsOf(folder: ServiceFolder, ports: Ports): string[] {
  return [
    ...['server', 'start-dev', '--db-filename', folder.database, '--log-level', 'error'],
    ...[
      '--ip',
      LOOPBACK,
      '--port',
      String(ports.grpc),
      '--ui-port',
      String(ports.ui),
      '--http-port',
      String(ports.http),
    ],
    // The worker would add them too, but the server takes up to two seconds to notice that.
    ...Object.values(SEARCH_ATTRIBUTES).flatMap((name) => ['--search-attribute', `${name}=Keyword`]),
    ...PRAGMAS.flatMap((pragma) => ['--sqlite-pragma', pragma]),
    ...Object.entries(DYNAMIC_CONFIG).flatMap(([key, value]) => ['--dynamic-config-value', `${key}=${value}`]),
  ];
}

function environmentOf(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const inherited = Object.entries(env).filter(([name]) => !name.startsWith('TEMPORAL_'));
  // The worker needs the other half. On two cores this saves the server a fifth of its time, which its threads spent
  // waiting for each other at the one database connection.
  const GOMAXPROCS = String(Math.ceil(availableParallelism() / 2));
  return { GOGC: '400', GOMAXPROCS, ...Object.fromEntries(inherited), TEMPORAL_VERSION_CHECK_DISABLED: 'true' };
}

async function choosePorts(wanted: WantedPorts): Promise<Ports> {
  const grpc = await listen(wanted.grpc).catch(() => listen(0));
  const ui = await listen(wanted.ui).catch(() => listen(0));
  const http = await listen(0);
  const portOf = (server: Server): number => (server.address() as AddressInfo).port;
  const ports = { grpc: portOf(grpc), ui: portOf(ui), http: portOf(http) };
  await Promise.all([grpc, ui, http].map((server) => once(server.close(), 'close')));
  return ports;
}

async function listen(port: number): Promise<Server> {
  const server = createServer((socket) => socket.destroy()).listen(port, LOOPBACK);
  await once(server, 'listening');
  return server;
}
