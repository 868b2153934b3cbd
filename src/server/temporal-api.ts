// Temporal's gRPC API, for the `temporal` program and the SDKs, whose API key is a token.
import * as grpc from '@grpc/grpc-js';
import proto from '@temporalio/proto';
import type { Asker } from '../core/asker.ts';
import type { TemporalService } from '../temporal/settings.ts';
import { stamp } from '../temporal/stamp.ts';
import { hashOfBearer, REFUSALS, type Guard, type Refusal } from './guard.ts';

const { workflowservice, operatorservice } = proto.temporal.api;

/** The package declares classes, and has protobuf.js's descriptions of them. */
function pathsOf(service: unknown): string[] {
  const { fullName, methods } = service as { fullName: string; methods: object };
  return Object.keys(methods).map((name) => `/${fullName.slice(1)}/${name}`);
}

/** Each takes one message and gives one. Temporal's services for its own administration are not among them. */
export const API_PATHS = [
  ...pathsOf(workflowservice.v1.WorkflowService),
  ...pathsOf(operatorservice.v1.OperatorService),
  '/grpc.health.v1.Health/Check',
];

/** The methods that start a workflow, or ask something of some. */
const ASKS = [
  ...(['StartWorkflowExecution', 'SignalWorkflowExecution', 'SignalWithStartWorkflowExecution'] as const),
  ...(['TerminateWorkflowExecution', 'RequestCancelWorkflowExecution', 'ResetWorkflowExecution'] as const),
  ...(['ExecuteMultiOperation', 'StartBatchOperation'] as const),
];

interface MessageType {
  decode(bytes: Uint8Array): object;
  encode(message: object): { finish(): Uint8Array };
}

const CODES: Record<Refusal, grpc.status> = {
  unknown: grpc.status.UNAUTHENTICATED,
  tooMany: grpc.status.RESOURCE_EXHAUSTED,
};

const same = (bytes: Buffer): Buffer => bytes;

/** Returns what closes its connection to Temporal. */
export function serveTemporalApi(server: grpc.Server, guard: Guard, service: TemporalService): () => void {
  const upstream = connectTo(service);
  const relay = async (
    call: grpc.ServerReadableStream<Buffer, Buffer>,
    reply: grpc.sendUnaryData<Buffer>,
  ): Promise<void> => {
    const refuse = (refusal: Refusal): void => reply({ code: CODES[refusal], details: REFUSALS[refusal] });
    const address = call.getPeer().replace(/:\d+$/, '');
    const pass = await guard.admit(hashOfBearer(call.metadata.get('authorization')[0]?.toString()), address);
    if (typeof pass === 'string') return refuse(pass);
    const [given] = (await call.take(1).toArray()) as Buffer[];
    const request = stamped(call.getPath(), given as Buffer, { by: pass.name, via: 'api' });
    const [metadata, options] = [metadataFor(service, call.metadata), { deadline: call.getDeadline() }];
    const sent = upstream.makeUnaryRequest(call.getPath(), same, same, request, metadata, options, (error, answer) => {
      release();
      if (guard.isValid(pass)) reply(error, answer);
      else refuse('unknown');
    });
    const release = guard.hold(pass, () => sent.cancel());
    call.on('cancelled', () => sent.cancel());
  };
  const handle: grpc.handleClientStreamingCall<Buffer, Buffer> = (call, reply) =>
    void relay(call, reply).catch(() => reply({ code: grpc.status.INVALID_ARGUMENT, details: 'That is no request.' }));
  // As streams, so that the token is checked before any of a message is read.
  for (const path of API_PATHS) server.register(path, handle, same, same, 'clientStream');
  return () => upstream.close();
}

function stamped(path: string, bytes: Buffer, asker: Asker): Buffer {
  const method = ASKS.find((name) => path.endsWith(`/${name}`));
  if (!method) return bytes;
  const type: MessageType = workflowservice.v1[`${method}Request`];
  const request = type.decode(bytes) as Record<string, unknown>;
  stamp(request, asker, { isReset: method === 'ResetWorkflowExecution' });
  return Buffer.from(type.encode(request).finish());
}

/** The token stays here. Temporal gets the server's own credentials, if it needs any. */
function metadataFor({ apiKey, metadata: own = {} }: TemporalService, given: grpc.Metadata): grpc.Metadata {
  const metadata = given.clone();
  metadata.remove('authorization');
  for (const [key, value] of Object.entries(own)) metadata.set(key, value);
  if (apiKey) metadata.set('authorization', `Bearer ${apiKey}`);
  return metadata;
}

function connectTo({ address, tls, embedded }: TemporalService): grpc.Client {
  const bytes = (pem?: Uint8Array): Buffer | undefined => pem && Buffer.from(pem);
  const { serverRootCACertificate: root, clientCertPair: pair, serverNameOverride: name } = tls || {};
  const credentials = tls
    ? grpc.credentials.createSsl(bytes(root), bytes(pair?.key), bytes(pair?.crt))
    : grpc.credentials.createInsecure();
  return new grpc.Client(address, credentials, {
    ...(name && { 'grpc.ssl_target_name_override': name, 'grpc.default_authority': name }),
    'grpc.max_receive_message_length': -1,
    'grpc.max_reconnect_backoff_ms': 2000,
    'grpc.enable_http_proxy': embedded ? 0 : 1,
  });
}
