// Serves cluster-autoscaler's externalgrpc protocol. A caller's certificate names the one cluster whose pools it reaches.
import {
  status,
  type handleClientStreamingCall,
  type Server,
  type ServerReadableStream,
  type MethodDefinition,
  type StatusObject,
} from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import type { Client } from '@temporalio/client';
import { X509Certificate } from 'node:crypto';
import type { Logger } from 'pino';
import { FILE_SOURCE, workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import type { ClusterHome } from '../../core/kubernetes/home.ts';
import { getOrAdd } from '../../core/maps.ts';
import { ReasonError } from '../../core/reasons.ts';
import { autoscalerOf } from '../../kubernetes/kubeadm/autoscaler.ts';
import { newAuthority } from '../../kubernetes/kubeadm/keys.ts';
import { askingAs } from '../../temporal/client.ts';
import { FileSecrets } from '../../worker/home/file-secrets.ts';
import { FileClusterHome } from '../../worker/home/kubernetes.ts';
import { keepAuthority } from '../../worker/home/server.ts';
import { AUTOSCALER_PROTOCOL } from '../../worker/process/build.ts';
import { CALLS, type Request } from './calls.ts';
import { AutoscaledPools } from './pools.ts';

const SERVICE = 'clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider';

/** The autoscaler waits a little longer. */
const ANSWER_MS = 25_000;

/** The certificate of the authority that signs the autoscalers' own, and nothing else. The port must ask for those. */
export const autoscalerAuthority = async (home: string): Promise<string> =>
  (await keepAuthority(home, () => newAuthority('Slipway autoscalers'))).certificate;

export function serveAutoscalers(
  server: Server,
  { temporal, home, authority, log }: { temporal: Client; home: string; authority: string; log: Logger },
): void {
  const [signer, clusters] = [new X509Certificate(authority), new FileClusterHome(new FileSecrets(home))];
  const asking = askingAs(temporal, { by: 'autoscaler', via: 'api' });
  const pools = new Map<string, AutoscaledPools>();

  async function answer(name: string, call: ServerReadableStream<Request, object>): Promise<object> {
    const cluster = clusterOf(call.getAuthContext().sslPeerCertificate?.raw, signer, clusters);
    if (!cluster) throw new ReasonError('AuthenticationFailed', "This needs an autoscaler's certificate.");
    const [request] = (await call.take(1).toArray()) as [Request];
    const own = getOrAdd(pools, workflowIdOf('kubernetes', cluster), () => new AutoscaledPools(asking, cluster));
    return asking.withDeadline(Date.now() + ANSWER_MS, () =>
      Promise.resolve(CALLS[name as keyof typeof CALLS](own, request)),
    );
  }

  function refusalOf(error: unknown): Partial<StatusObject> {
    if (error instanceof ReasonError) return { code: CODES[error.reason], details: error.message };
    log.warn({ err: error }, 'A call of an autoscaler failed');
    return { code: status.UNAVAILABLE, details: "Slipway cannot answer. The server's log says why." };
  }

  const service = loadSync(AUTOSCALER_PROTOCOL, { defaults: true })[SERVICE] as Record<
    string,
    MethodDefinition<Request, object>
  >;
  for (const [name, { path, responseSerialize, requestDeserialize }] of Object.entries(service)) {
    const handle: handleClientStreamingCall<Request, object> = (call, reply) =>
      void answer(name, call).then(
        (result) => reply(null, result),
        (error: unknown) => reply(refusalOf(error)),
      );
    // As streams, so that the certificate is checked before any of a message is read.
    server.register(path, handle, responseSerialize, requestDeserialize, 'clientStream');
  }
}

const CODES: Record<string, status> = {
  AuthenticationFailed: status.UNAUTHENTICATED,
  InvalidSpec: status.INVALID_ARGUMENT,
  Refused: status.FAILED_PRECONDITION,
  WaitingForWorker: status.UNAVAILABLE,
};

/** The port lets every client in, so TLS has proved only that the caller has this certificate's key. */
function clusterOf(peer: Buffer | undefined, authority: X509Certificate, home: ClusterHome): ObjectRef | undefined {
  const certificate = peer && new X509Certificate(peer);
  if (!certificate?.verify(authority.publicKey) || Date.parse(certificate.validTo) < Date.now()) return undefined;
  const [, group, namespace, name] = /^O=(\w+)\nCN=([^/]+)\/([^/]+)$/.exec(certificate.subject) ?? [];
  if (!namespace || !name) return undefined;
  const cluster = { source: FILE_SOURCE, namespace, name };
  try {
    return autoscalerOf(home, cluster).group === group ? cluster : undefined;
  } catch {
    // The cluster has been deleted, with its keys.
    return undefined;
  }
}
