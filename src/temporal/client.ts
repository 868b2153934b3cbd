import {
  Client,
  Connection,
  defaultGrpcRetryOptions,
  isGrpcServiceError,
  makeGrpcRetryInterceptor,
  defaultPayloadConverter,
  type WorkflowClientInterceptor,
} from '@temporalio/client';
import type { Headers } from '@temporalio/common';
import { ASKER_HEADER, identityOf, type Asker } from '../core/asker.ts';
import { ServiceError, SettingsError } from '../worker/process/settings.ts';
import { dataConverter } from './compression.ts';
import type { TemporalService } from './settings.ts';

const FIRST_CALL_SECONDS = 5;
const GRPC = { deadlineExceeded: 4, cancelled: 1, notFound: 5, permissionDenied: 7, unauthenticated: 16 };

/** The first call is not retried, so that a wrong address fails at once and with its true cause. */
export async function openClient(service: TemporalService, asker?: Asker): Promise<Client> {
  let reached = false;
  const connection = lazyConnection(service, () => reached);
  const { namespace } = service;
  try {
    const deadline = Date.now() + FIRST_CALL_SECONDS * 1000 * (service.embedded ? 6 : 1);
    await connection.withDeadline(deadline, () => connection.workflowService.describeNamespace({ namespace }));
  } catch (error) {
    await connection.close();
    throw explain(error, service);
  }
  reached = true;
  const client = new Client({ connection, namespace, dataConverter });
  return asker ? askingAs(client, asker) : client;
}

/** A client on the same connection, whose requests say who asked. */
export function askingAs({ connection, options: { namespace } }: Client, asker: Asker): Client {
  const stamped = <Input extends { headers: Headers }>(input: Input): Input => ({
    ...input,
    headers: { ...input.headers, [ASKER_HEADER]: defaultPayloadConverter.toPayload(asker) },
  });
  const interceptor: WorkflowClientInterceptor = {
    startWithDetails: (input, next) => next(stamped(input)),
    signal: (input, next) => next(stamped(input)),
    signalWithStart: (input, next) => next(stamped(input)),
  };
  const interceptors = { workflow: [interceptor] };
  return new Client({ connection, namespace, dataConverter, identity: identityOf(asker), interceptors });
}

function lazyConnection(
  { address, tls, apiKey, metadata, embedded }: TemporalService,
  mayRetry: () => boolean,
): Connection {
  const retry = defaultGrpcRetryOptions();
  const interceptor = makeGrpcRetryInterceptor({
    ...retry,
    retryableDecider: (attempt, status) => mayRetry() && retry.retryableDecider(attempt, status),
  });
  // By default gRPC waits up to two minutes between attempts to reconnect, and sends loopback through `https_proxy`.
  const channelArgs = { 'grpc.max_reconnect_backoff_ms': 2000, 'grpc.enable_http_proxy': embedded ? 0 : 1 };
  try {
    return Connection.lazy({
      address,
      tls,
      apiKey,
      metadata,
      channelArgs,
      interceptors: [interceptor, cancelIfClosed],
    });
  } catch (cause) {
    const problem = (cause as Error).message;
    throw new SettingsError(`The certificates in TEMPORAL_TLS_* cannot be used (${problem}). They must be PEM.`);
  }
}

/** The SDK repeats a call from a timer. Once the connection is closed that throws, and would end the process. */
const cancelIfClosed = ((options, nextCall) => {
  try {
    return nextCall(options);
  } catch (error) {
    const status = { code: GRPC.cancelled, details: (error as Error).message };
    const ignore = (): void => undefined;
    const start = (
      metadata: unknown,
      listener: { onReceiveMessage(message: null): void; onReceiveStatus(status: object): void },
    ): void =>
      void setImmediate(() => {
        // The SDK takes it for granted that a message comes first, as it does from a real call.
        listener.onReceiveMessage(null);
        listener.onReceiveStatus({ ...status, metadata });
      });
    return {
      start,
      sendMessage: ignore,
      sendMessageWithContext: ignore,
      halfClose: ignore,
      startRead: ignore,
      cancelWithStatus: ignore,
    };
  }
}) as ReturnType<typeof makeGrpcRetryInterceptor>;

function explain(cause: unknown, service: TemporalService): unknown {
  const { namespace, embedded, publicAddress: address = service.address } = service;
  if (!isGrpcServiceError(cause)) return cause;
  const code: number = cause.code;
  if (code === GRPC.notFound) {
    const message = `Temporal at ${address} has no namespace "${namespace}". Create it, or set TEMPORAL_NAMESPACE.`;
    return new ServiceError(message, { transient: true });
  }
  if (code === GRPC.permissionDenied || code === GRPC.unauthenticated) {
    const cure = 'Check TEMPORAL_NAMESPACE, and TEMPORAL_API_KEY or the client certificate.';
    return new ServiceError(`Temporal at ${address} refused access to namespace "${namespace}". ${cure}`);
  }
  const problem =
    code === GRPC.deadlineExceeded
      ? 'it does not answer'
      : cause.details.replace(/^.*Last error: (Error: )?|\.?\s*(Resolution note:.*|\(\d{4}-.*)$/gs, '').trim();
  const cure = embedded
    ? 'Run `slipway down`, then try again.'
    : 'Check that it runs, and TEMPORAL_ADDRESS and TEMPORAL_TLS*; with no address Slipway runs its own.';
  return new ServiceError(`Temporal at ${address} cannot be reached (${problem}). ${cure}`, { transient: true });
}
