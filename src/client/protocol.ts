// How a client has `slipway server` run one operation: calls in both directions over one WebSocket, as MessagePack.
import { decode, encode } from '@msgpack/msgpack';
import { createBirpc, type BirpcReturn } from 'birpc';
import type { WebSocket } from 'ws';
import { z } from 'zod';
import { MiB } from '../core/sizes.ts';
import type { Problem } from '../manifests/problems.ts';
import type { GivenFiles } from '../operations/caller/manifests.ts';
import { InputError } from '../operations/errors.ts';
import { readPackaged } from '../worker/process/build.ts';
import { messageOf, SettingsError } from '../worker/process/settings.ts';

export const OPERATIONS_PATH = '/slipway/operations';
export const VERSION_HEADER = 'slipway-version';
export const ownVersion = (): string => (JSON.parse(readPackaged('package.json')) as { version: string }).version;

/** The largest message that the server takes, and so the most that the manifests of one command may add up to. */
export const MAX_MESSAGE_BYTES = 32 * MiB;
export const CHUNK_BYTES = 4 * MiB;
/** The WebSocket's status when its token is revoked. */
export const REVOKED = 4401;
/** The server pings so often. Either side gives the other up after `SILENCE_MS` with no sign of life. */
export const PING_MS = 15_000;
export const SILENCE_MS = 120_000;

export type Outcome =
  { result?: unknown } | { error: { kind: 'input' | 'other'; message: string; problems?: Problem[] } };

export interface ServerSide {
  /** `callbacks` names the options that are functions, and `signal` if there is one. */
  run(name: string, options: object, callbacks: string[]): Promise<Outcome>;
  abort(): void;
}

export interface NamedFile {
  name: string;
  size: number;
  sha256: string;
  /** Unset for a file that is too large to be anything but an image. */
  bytes?: Uint8Array;
}

/** The client answers only for what its own options and manifests name, so a server can read and run nothing else. */
export interface ClientSide {
  callback(option: string, parameters: unknown[]): Promise<unknown>;
  readManifests(): Promise<GivenFiles>;
  findFile(manifest: string, named: string): Promise<(NamedFile & { path: string }) | { problem: string }>;
  exists(path: string): Promise<boolean>;
  /** Shorter than `CHUNK_BYTES` at the end of the file. */
  readChunk(path: string, offset: number): Promise<Uint8Array>;
  /** Appends to the file that `output` names. Returns the code of an error. */
  writeChunk(bytes: Uint8Array, isLast: boolean): Promise<string | undefined>;
  hasCommand(site: string, queue: string): Promise<boolean>;
  keepCommand(site: string, queue: string): Promise<void>;
  forgetCommand(site: string, queue: string): Promise<void>;
  runCommand(site: string, queue: string, host: unknown): Promise<string | undefined>;
}

export function outcomeOf(error: unknown): Outcome {
  const problems = error instanceof InputError ? error.problems : undefined;
  const kind = problems || error instanceof SettingsError ? 'input' : 'other';
  return { error: { kind, message: messageOf(error), problems } };
}

export function resultOf(outcome: Outcome): unknown {
  if (!('error' in outcome)) return outcome.result;
  const { kind, message, problems } = outcome.error;
  throw kind === 'input' ? new InputError(problems ?? message) : new Error(message);
}

const messageSchema = z.union([
  z.object({ t: z.literal('q'), i: z.string().optional(), m: z.string(), a: z.array(z.unknown()) }),
  z.object({ t: z.literal('s'), i: z.string(), r: z.unknown().optional(), e: z.unknown().optional() }),
]);

/** `onFault` gets whatever goes wrong on this side, in place of the other side. */
export function connectSides<Other extends object, Own extends object>(
  socket: WebSocket,
  own: Own,
  onFault: (error: unknown) => void,
): BirpcReturn<Other, Own> {
  const fault = (error: unknown): true => (onFault(error), true);
  return createBirpc<Other, Own>(own, {
    post: (data: Uint8Array) => socket.send(data),
    on: (receive) => void socket.on('message', (data) => void Promise.resolve(receive(data) as unknown).catch(fault)),
    serialize: (message) => encode(message, { ignoreUndefined: true }),
    deserialize: (data: Uint8Array) => messageSchema.parse(decode(data)),
    resolver: (name, resolved) => (Object.hasOwn(own, name) ? resolved : () => fault(new Error('No such call.'))),
    onFunctionError: fault,
    // A question to a person has no time limit.
    timeout: -1,
  });
}
