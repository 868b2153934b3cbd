// Serves cluster-autoscaler's externalgrpc protocol. A caller's certificate names the one cluster whose pools it reaches.
import { status, type handleUnaryCall, type Server, type ServiceDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import type { Client } from '@temporalio/client';
import { X509Certificate } from 'node:crypto';
import type { Logger } from 'pino';
import { FILE_SOURCE, type ObjectRef } from '../../core/ids.ts';
import type { ClusterHome } from '../../core/kubernetes/home.ts';
import { getOrAdd } from '../../core/maps.ts';
import { ReasonError } from '../../core/reasons.ts';
import { autoscalerOf } from '../../kubernetes/kubeadm/autoscaler.ts';
import { newAuthority } from '../../kubernetes/kubeadm/keys.ts';
import { askingAs } from '../../temporal/client.ts';
import { keepAuthority } from '../../worker/home/door.ts';
import { FileSecrets } from '../../worker/home/file-secrets.ts';
import { FileClusterHome } from '../../worker/home/kubernetes.ts';
import { AUTOSCALER_PROTOCOL } from '../../worker/process/build.ts';
import { CALLS, type Request } from './calls.ts';
import { AutoscaledPools } from './pools.ts';

const SERVICE = 'clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider';

/** The certificate of the authority that signs the autoscalers' own, and nothing else. The port must ask for those. */
export const autoscalerAuthority = async (home: string): Promise<string> =>
  (await keepAuthority(home, () => newAuthority('Slipway autoscalers'))).certificate;

export async function serveAutoscalers(
  server: Pick<Server, 'addService'>,
  { temporal, home, log }: { temporal: Client; home: string; log: Logger },
): Promise<void> {
  const authority = new X509Certificate(await autoscalerAuthority(home));
  const clusters = new FileClusterHome(new FileSecrets(home));
  const asking = askingAs(temporal, { by: 'autoscaler', via: 'api' });
  const pools = new Map<string, AutoscaledPools>();

  const handlerOf =
    (answer: (typeof CALLS)[string]): handleUnaryCall<Request, object> =>
    (call, reply) => {
      const cluster = clusterOf(call.getAuthContext().sslPeerCertificate?.raw, authority, clusters);
      if (!cluster) return reply({ code: status.UNAUTHENTICATED, details: "This needs an autoscaler's certificate." });
      const own = getOrAdd(pools, `${cluster.namespace}/${cluster.name}`, () => new AutoscaledPools(asking, cluster));
      asking
        .withDeadline(call.getDeadline(), async () => answer(own, call.request))
        .then(
          (result) => reply(null, result),
          (error: unknown) => {
            if (error instanceof ReasonError) return reply({ code: CODES[error.reason], details: error.message });
            log.warn({ err: error, cluster: cluster.name }, 'A call of an autoscaler failed');
            reply({ code: status.UNAVAILABLE, details: "Slipway's workflows do not answer. Its log says why." });
          },
        );
    };

  const definition = loadSync(AUTOSCALER_PROTOCOL, { defaults: true })[SERVICE] as ServiceDefinition;
  const handlers = Object.entries(CALLS).map(([name, answer]) => [name, handlerOf(answer)] as const);
  server.addService(definition, Object.fromEntries(handlers));
}

const CODES: Record<string, status> = {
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
