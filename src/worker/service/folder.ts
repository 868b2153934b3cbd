import { createHash, randomUUID } from 'node:crypto';
import {
  chmodSync,
  copyFileSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { makePrivateFolder, replaceFile, unlessMissing } from '../home/folder.ts';
import { SettingsError } from '../process/settings.ts';
import { readRecord, ServiceLock } from './lock.ts';
import { identify, isAlive, type ProcessId, terminate } from './processes.ts';

/** Published while the service takes clients. */
export interface ServiceState extends ProcessId {
  address: string;
  ui: string;
  /** When its code was built. */
  builtAt: number;
  foreground: boolean;
  /** Whether it keeps other users of the computer out. A service that does not say has no gates. */
  isolated?: boolean;
  /** The `webhookMarkOf` the environment that it was started with. */
  webhook?: string;
}

/** Tells two webhooks apart, and gives neither away. */
export const webhookMarkOf = ({ SLIPWAY_WEBHOOK_URL: url }: NodeJS.ProcessEnv): string | undefined =>
  url ? createHash('sha256').update(url).digest('hex').slice(0, 8) : undefined;

const MAX_LOG_BYTES = 5 * 1024 * 1024;

/** `$SLIPWAY_HOME/service`, through which the embedded service and its clients find each other. */
export class ServiceFolder {
  readonly home: string;
  readonly path: string;
  readonly lock: ServiceLock;
  readonly database: string;
  readonly databaseVersion: string;
  /** Holds the owner's acceptance that other users can reach the service. */
  readonly trust: string;
  readonly log: string;
  readonly #server: string;
  readonly #state: string;
  readonly #clients: string;
  #ownServer: ProcessId | undefined;

  constructor(home: string) {
    this.home = home;
    this.path = join(home, 'service');
    this.lock = new ServiceLock(join(this.path, 'lock'));
    this.database = join(this.path, 'temporal.db');
    this.databaseVersion = join(this.path, 'temporal.version');
    this.trust = join(this.path, 'trust-local-users');
    this.log = join(this.path, 'service.log');
    this.#server = join(this.path, 'temporal.json');
    this.#state = join(this.path, 'state.json');
    this.#clients = join(this.path, 'clients');
  }

  state(): ServiceState | undefined {
    const state = readRecord<ServiceState>(this.#state);
    return state && isAlive(state) ? state : undefined;
  }

  /** A service that is stopped withdraws its state. One that is killed cannot. */
  fate(): 'running' | 'stopped' | 'killed' {
    if (this.state()) return 'running';
    return readRecord(this.#state) ? 'killed' : this.lock.holder() ? 'running' : 'stopped';
  }

  publish(state: Omit<ServiceState, keyof ProcessId>): void {
    replaceFile(this.#state, JSON.stringify({ ...identify(process.pid), ...state }));
  }

  withdraw(pid: number = process.pid): void {
    if (this.state()?.pid === pid) rmSync(this.#state, { force: true });
  }

  /** The `temporal` process, if it runs: ours, or one that a killed service left. */
  server(): ProcessId | undefined {
    const server = this.#ownServer ?? readRecord(this.#server);
    return server && isAlive(server) ? server : undefined;
  }

  recordServer(pid: number): void {
    this.#ownServer = identify(pid);
    replaceFile(this.#server, JSON.stringify(this.#ownServer ?? null));
  }

  /**
   * A service in the foreground sets the home's webhook. One that a command starts later uses that, unless it is given
   * another, so that no alert is lost while the first is down.
   */
  withWebhook(env: NodeJS.ProcessEnv, foreground: boolean): NodeJS.ProcessEnv {
    const [file, given] = [join(this.path, 'webhook-url'), env.SLIPWAY_WEBHOOK_URL];
    if (foreground && given) replaceFile(file, given);
    else if (foreground) rmSync(file, { force: true });
    return { ...env, SLIPWAY_WEBHOOK_URL: given || unlessMissing(() => readFileSync(file, 'utf8')) };
  }

  /** Keeps the service up until the returned function is called, or this process ends. */
  addClient(): () => void {
    makePrivateFolder(this.#clients);
    const path = join(this.#clients, `${process.pid}-${randomUUID()}`);
    writeFileSync(path, JSON.stringify(identify(process.pid)));
    return () => rmSync(path, { force: true });
  }

  /** Also forgets those that ended without saying so. */
  countClients(): number {
    let count = 0;
    for (const name of unlessMissing(() => readdirSync(this.#clients)) ?? []) {
      const path = join(this.#clients, name);
      // A record that is still being written has only its name to go by.
      const client = readRecord(path) ?? identify(Number.parseInt(name));
      if (client && isAlive(client)) count++;
      else rmSync(path, { force: true });
    }
    return count;
  }

  /** When a client last came or went. */
  lastVisit(): number {
    return unlessMissing(() => statSync(this.#clients).mtimeMs) ?? 0;
  }

  /** The log is the service's stderr, which cannot be reopened, so it is copied aside and emptied in place. */
  trimLog(): void {
    if ((unlessMissing(() => statSync(this.log).size) ?? 0) < MAX_LOG_BYTES) return;
    copyFileSync(this.log, `${this.log}.1`);
    truncateSync(this.log);
  }
}

const STICKY = 0o1000;
const OTHERS_WRITE = 0o022;
const OTHERS_ANY = 0o077;

/**
 * Whoever can write to the home can lead commands to a service of theirs. A home that was made by hand, or restored from
 * a backup, may have lost its modes, so they are put right.
 */
export function keepHomePrivate(home: string): void {
  // Nobody can replace what is ours in a sticky folder of root's, such as /tmp.
  const stats = unlessMissing(() => statSync(home));
  if (!(stats?.uid === 0 && stats.mode & STICKY)) restrict(home, OTHERS_WRITE);
  for (const name of ['service', 'secrets', 'salt']) restrict(join(home, name), OTHERS_ANY);
}

function restrict(path: string, forbidden: number): void {
  const stats = unlessMissing(() => statSync(path));
  if (!stats) return;
  if (stats.uid !== process.geteuid?.()) {
    // Such as a folder that is mounted into a container.
    if (stats.uid === 0 && !(stats.mode & OTHERS_WRITE)) return;
    const cure = 'Run Slipway as that user, or set SLIPWAY_HOME to a folder of yours.';
    throw new SettingsError(`${path} belongs to another user (uid ${stats.uid}). ${cure}`);
  }
  if (stats.mode & forbidden) chmodSync(path, stats.mode & 0o7777 & ~forbidden);
}

const SERVICE_PATIENCE_MS = 30_000;
const SERVER_PATIENCE_MS = 300;

export const endService = (service: ProcessId): Promise<void> => terminate(service, SERVICE_PATIENCE_MS);

/**
 * Ends the recorded `temporal` process, if it runs. Only the lock's holder may call this. The server would spend
 * seconds draining connections, and gains nothing by it, since each write was synced before it was acknowledged.
 */
export async function endServer(folder: ServiceFolder): Promise<void> {
  const server = folder.server();
  if (server) await terminate(server, SERVER_PATIENCE_MS);
}

/** Stops the embedded service, and whatever a killed one left, and waits for that. False if nothing was running. */
export async function stopService(folder: ServiceFolder): Promise<boolean> {
  const service = folder.lock.holder();
  if (service) await endService(service);
  const orphaned = folder.server() !== undefined && folder.lock.acquire();
  if (orphaned) await endServer(folder).finally(() => folder.lock.release());
  return service !== undefined || orphaned;
}
