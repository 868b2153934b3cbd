// The activities of the workflow `provisionKubernetes`.
import { cancellationSignal } from '@temporalio/activity';
import { setTimeout as delay } from 'node:timers/promises';
import { workflowIdOf } from '../../core/ids.ts';
import type { ClusterHome } from '../../core/kubernetes/home.ts';
import type { KubernetesStatus } from '../../core/kubernetes/record.ts';
import { isAutoscaled, poolsOf, type KubernetesInput, type KubernetesRequest } from '../../core/kubernetes/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import { whyUnreachable } from '../../kubernetes/kubeadm/autoscaler.ts';
import type { ReadOptions } from '../../manifests/index.ts';
import { readKubernetesRequest } from '../../manifests/provision.ts';
import { ProxmoxClients } from '../../proxmox/client/index.ts';
import { findClusterVms } from '../../proxmox/vm/find.ts';
import { findAddressClash, lookAtKubernetes } from '../../temporal/kubernetes.ts';
import { delayReporter } from '../delays.ts';
import type { ActivityDependencies } from '../dependencies.ts';
import { withReasons } from '../edge.ts';

export interface FoundingActivities {
  establishCluster: (request: KubernetesRequest) => Promise<KubernetesInput>;
  awaitCluster: (workflowId: string) => Promise<KubernetesStatus>;
}

export function createFoundingActivities(
  { temporal, secrets }: ActivityDependencies,
  home: ClusterHome,
  applied: Pick<ReadOptions, 'storedSecret' | 'storedClusters'>,
): FoundingActivities {
  const clients = new ProxmoxClients(secrets);
  return withReasons({
    /** It changes nothing of a cluster that has ever had a VM, so whoever reaches Temporal gains no way into one. */
    async establishCluster(request) {
      const { cluster, settings, faults } = readKubernetesRequest(request, applied);
      if (!cluster || !settings) throw new ReasonError('InvalidSpec', faults.join('\n'));
      const { ref, spec } = cluster;
      const unreachable = isAutoscaled(spec) && whyUnreachable(home.door(), spec.network.api);
      if (unreachable) throw new ReasonError('InvalidSpec', `spec.pools: ${unreachable}`);
      const pools = poolsOf(spec);
      const { connection, name } = spec.servers.spec.template.cluster;
      const vms = await findClusterVms(
        await clients.connect(connection),
        ref,
        name,
        pools.map((pool) => pool.name),
      );
      if (vms.length > 0 || home.hasRun(ref) || (await lookAtKubernetes(temporal, workflowIdOf('kubernetes', ref))))
        throw new ReasonError(
          'AlreadyExists',
          `kubernetes/${ref.name} exists, and only \`slipway apply\` changes a cluster. Take another name.`,
        );
      const clash = await findAddressClash(temporal, ref, spec);
      if (clash) throw new ReasonError('InvalidSpec', `${clash.field}: ${clash.message}`);
      const { newKeys } = await import('../../kubernetes/kubeadm/keys.ts');
      await home.establish(ref, {
        keys: await newKeys(ref.name, spec.network),
        settings,
        templates: pools.map((pool) => pool.spec.template),
      });
      return { ref, spec, consent: { members: [], pools: [] } };
    },

    async awaitCluster(workflowId) {
      const report = delayReporter(temporal);
      for (; ; await delay(1_000, undefined, { signal: cancellationSignal() })) {
        const status = await lookAtKubernetes(temporal, workflowId);
        if (status?.phase === 'Ready') return status;
        if (!status || status.phase === 'Deleting')
          throw new ReasonError('AttemptInterrupted', `${workflowId} was deleted before it was Ready.`);
        if (status.phase === 'Halted')
          throw new ReasonError(
            'AttemptInterrupted',
            `${status.reason}: ${status.message} The cluster stays: send the signal \`retry\` or \`delete\` to ${workflowId}.`,
          );
        const { phase, reason, message } = status;
        await report(reason && message ? { phase, reason, message } : undefined);
      }
    },
  } satisfies FoundingActivities);
}
