// One look at a cluster, and what is said if its API does not answer.
import type { Shortfall } from '../pool/owner.ts';
import type { KubernetesRecord } from './record.ts';
import type { RunningVersions } from './versions.ts';

export type Sight = { lastBackup?: { name: string; takenAt: string } } & (
  | {
      answers: true;
      running: RunningVersions;
      /** The servers on which kubeadm has finished. */
      servers: string[];
      hasDns: boolean;
      /** `check` changes with what the autoscaler needs to reach the server. */
      autoscaler?: { check?: string; fault?: string };
    }
  | {
      answers: false;
      problem: string;
      /** The servers that were built, those whose VMs run, and those whose etcd answers. */
      servers: { built: number; running: number; answering: number };
    }
);

/** A server that joins or leaves can silence the API for some seconds. */
const PATIENCE_MS = 120_000;

function restoreCommand({ ref }: KubernetesRecord, { lastBackup }: Pick<Sight, 'lastBackup'> = {}): string {
  const namespace = ref.namespace === 'default' ? '' : ` -n ${ref.namespace}`;
  return `\`slipway restore ${ref.name}${namespace} --from ${lastBackup?.name ?? 'FILE'}\``;
}

export const noServersLeft = (cluster: KubernetesRecord, sight: Sight | undefined): Shortfall => ({
  reason: 'NoMajority',
  message: `It has run before, and has no server left, so no empty cluster is started in its place. Run ${restoreCommand(cluster, sight)}. To begin anew, delete kubernetes/${cluster.ref.name} first.`,
  stuck: true,
});

export function outageOf(cluster: KubernetesRecord, sight: Sight & { answers: false }, lastsMs: number): Shortfall {
  const { built, running, answering } = sight.servers;
  const isLasting = lastsMs >= PATIENCE_MS;
  const working = isLasting && answering > 0 ? answering : running;
  const restore = restoreCommand(cluster, sight);
  if (built > 0 && working <= built / 2) {
    const message =
      `Only ${working} of ${built} servers work, so etcd has no majority, and nothing is destroyed or replaced. ` +
      `Start the others, or bring their hosts back. If they are lost for good, run ${restore}.`;
    return { reason: 'NoMajority', message, stuck: true };
  }
  const cure = isLasting
    ? ` Check that this computer reaches the servers' ports 6443 and 2379. If the servers are broken, run ${restore}.`
    : '';
  const message = `The API at ${cluster.spec.network.api} does not answer (${sight.problem}).${cure}`;
  return { reason: 'ApiUnreachable', message, stuck: isLasting };
}
