import type { Client } from '@temporalio/client';
import { AsyncLocalStorage } from 'node:async_hooks';
import { existsSync } from 'node:fs';
import type { Asker } from '../core/asker.ts';
import { openClient } from '../temporal/client.ts';
import { DEFAULT_ADDRESS, remoteVariableIn, type TemporalService } from '../temporal/settings.ts';
import { FileSecrets } from '../worker/home/file-secrets.ts';
import { slipwayHome } from '../worker/home/folder.ts';
import { FileSeeds } from '../worker/home/kept-seeds.ts';
import { RememberedClusters } from '../worker/home/remembered-clusters.ts';
import { localAsker } from '../temporal/local-asker.ts';
import { ServiceError } from '../worker/process/settings.ts';
import { ServiceFolder } from '../worker/service/folder.ts';
import { SERVICE_DIED, joinService, type JoinOptions } from '../worker/service/join.ts';
import type { Caller } from './caller/index.ts';
import { localCaller } from './caller/local.ts';
import { Turn } from './turn.ts';

export type SessionOptions = Omit<ConnectOptions, 'start'>;

/** What `slipway server` gives an operation that it runs for a client. */
export interface Visit {
  asker: Asker;
  caller: Caller;
  temporal: TemporalConnection;
  /** The client has gone, or its token was revoked. The operation then ends, as a command does that is killed. */
  abandoned: AbortSignal;
}

/** A program may have several operations under way on one session, each with its own turn. */
const turns = new AsyncLocalStorage<Turn>();

/** What operations work on. It connects at first need, so that bad input starts no service. */
export class Session {
  readonly env: NodeJS.ProcessEnv;
  readonly home: string;
  readonly secrets: FileSecrets;
  readonly seeds: FileSeeds;
  readonly clusters: RememberedClusters;
  readonly asker: Asker;
  readonly caller: Caller;
  readonly #options: SessionOptions;
  readonly #abandoned: AbortSignal | undefined;
  #connecting: Promise<TemporalConnection> | undefined;
  #connection: TemporalConnection | undefined;

  constructor(options: SessionOptions = {}, visit?: Visit) {
    this.#options = options;
    this.env = options.env ?? process.env;
    this.home = slipwayHome(this.env);
    this.secrets = new FileSecrets(this.home);
    this.seeds = new FileSeeds(this.home);
    this.clusters = new RememberedClusters(this.secrets);
    this.asker = visit?.asker ?? localAsker('command');
    this.caller = visit?.caller ?? localCaller(this.env);
    this.#abandoned = visit?.abandoned;
    this.#connecting = visit && Promise.resolve(visit.temporal);
  }

  /** That of the operation which asks, if it takes turns with others. */
  get turn(): Turn | undefined {
    return turns.getStore();
  }

  async inTurn<T>(onWait: () => void, work: (turn: Turn) => T | Promise<T>): Promise<T> {
    const turn = new Turn(this.home, onWait, this.#abandoned);
    await turn.take();
    try {
      return await turns.run(turn, work, turn);
    } finally {
      await turn.end();
    }
  }

  async temporal(): Promise<Client> {
    this.#abandoned?.throwIfAborted();
    this.#connecting ??= connect(this.#options).catch((error: unknown) => {
      this.#connecting = undefined;
      throw error;
    });
    this.#connection = await this.#connecting;
    return this.#connection.client;
  }

  /** For long waits, which would otherwise never end once the embedded service, and with it the worker, has gone. */
  async keepService(): Promise<void> {
    if (!this.#connection?.embedded) return;
    const folder = new ServiceFolder(this.home);
    const fate = folder.fate();
    if (fate === 'running' && this.#connection.address === (folder.state()?.address ?? this.#connection.address))
      return;
    await this.close();
    if (fate === 'stopped')
      throw new ServiceError('The embedded service was stopped. The work goes on when a command starts it again.');
    if (fate === 'killed') (this.#options.onNotice ?? console.error)(SERVICE_DIED);
  }

  /** Connects unless this home has never had a service, and so has no records. One that has left is started again. */
  async joinIfAny(): Promise<boolean> {
    if (existsSync(new ServiceFolder(this.home).database)) await this.temporal();
    if (this.#connecting) return true;
    const connection = await connect({ ...this.#options, start: false });
    if (connection) this.#connecting = Promise.resolve(connection);
    return connection !== undefined;
  }

  /** A workflow's page in the Temporal UI, or the list of all; undefined where the UI's address is not known. */
  linkTo(workflowId?: string): string | undefined {
    return this.#connection?.uiUrl(workflowId);
  }

  async close(): Promise<void> {
    const connection = await this.#connecting?.catch(() => undefined);
    this.#connecting = this.#connection = undefined;
    await connection?.close();
  }
}

export interface ConnectOptions {
  /** Where `SLIPWAY_HOME` and `TEMPORAL_*` are read. Default: this process's environment. */
  env?: NodeJS.ProcessEnv;
  /** False: if the embedded service is down, return undefined rather than start it. */
  start?: boolean;
  /** Gets what a person should know meanwhile, such as that `temporal` is being installed. Default: stderr. */
  onNotice?: (message: string) => void;
  /** Asked once, where the embedded service cannot keep other users of the computer out. Default: it does not start. */
  confirmTrust?: (question: string) => Promise<boolean>;
}

export interface TemporalConnection {
  client: Client;
  address: string;
  embedded: boolean;
  /** The page of one workflow, or the list of all. Undefined for a remote service with no `TEMPORAL_UI_URL`. */
  uiUrl(workflowId?: string): string | undefined;
  close(): Promise<void>;
}

/** Connects to the service that `env` names, else to the embedded one, which stays up until `close`. */
export async function connect(options?: ConnectOptions & { start?: true }): Promise<TemporalConnection>;
export async function connect(options: ConnectOptions): Promise<TemporalConnection | undefined>;
export async function connect(options: ConnectOptions = {}): Promise<TemporalConnection | undefined> {
  const { env = process.env, start = true, onNotice = (message: string): void => console.error(message) } = options;
  const service = await findTemporal({ env, start, onNotice, confirmTrust: options.confirmTrust });
  if (!service) return undefined;
  const client = await openClient(service, localAsker('command')).catch((error: unknown) => {
    service.release?.();
    throw error;
  });
  return {
    client,
    address: service.publicAddress ?? service.address,
    embedded: service.embedded,
    uiUrl: (workflowId) => uiUrlOf(service, workflowId),
    async close() {
      service.release?.();
      await client.connection.close();
    },
  };
}

/** The service that `env` names, else the embedded one. Undefined if that is down and may not be started. */
export async function findTemporal(options: JoinOptions): Promise<TemporalService | undefined> {
  const variable = remoteVariableIn(options.env);
  if (!variable) return joinService(options);
  const env = variable === DEFAULT_ADDRESS ? { ...options.env, TEMPORAL_ADDRESS: options.env[variable] } : options.env;
  // Loaded late, since zod would add a sixth to the time that `slipway get` takes.
  return (await import('../temporal/settings.ts')).remoteService(env);
}

export function uiUrlOf(
  { ui, namespace }: Pick<TemporalService, 'ui' | 'namespace'>,
  workflowId?: string,
): string | undefined {
  const list = ui && `${ui}/namespaces/${encodeURIComponent(namespace)}/workflows`;
  return list && workflowId ? `${list}/${encodeURIComponent(workflowId)}` : list;
}
