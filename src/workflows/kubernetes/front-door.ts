// Starts a KubernetesCluster from the Temporal UI, the `temporal` program or any SDK.
import { proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { FoundingActivities } from '../../activities/kubernetes/front-door.ts';
import { FILE_SOURCE, taskQueueOf } from '../../core/ids.ts';
import { startOfKubernetes, type KubernetesStatus } from '../../core/kubernetes/record.ts';
import { kubernetesRequestSchema, type KubernetesRequest } from '../../core/kubernetes/spec.ts';
import { faultsIn } from '../../core/schema.ts';
import { startEntity } from '../entity/children.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { showWaitFor } from '../entity/waits.ts';
import { explain, failure } from '../failures.ts';
import { BAKE, PROXMOX_READ } from '../retries.ts';

const { establishCluster } = proxyActivities<FoundingActivities>({
  ...PROXMOX_READ,
  summary: 'Check the request, and make the keys',
});
const { awaitCluster } = proxyActivities<FoundingActivities>({ ...BAKE, summary: 'Wait until it is Ready' });

const EXAMPLE = '{"name": "prod", "spec": {"version": "v1.34.3", "network": {"api": "192.0.2.9"}}}';

/** Completes once the cluster is Ready. The cluster outlives it, however it ends. */
export async function provisionKubernetes(request: KubernetesRequest): Promise<KubernetesStatus> {
  const queue = taskQueueOf(FILE_SOURCE);
  const faults =
    workflowInfo().taskQueue === queue ? faultsIn(kubernetesRequestSchema, request ?? {}) : `Use the queue ${queue}.`;
  if (faults) throw failure({ reason: 'InvalidSpec', message: `${faults} An input looks like this: ${EXAMPLE}` });
  const input = await establishCluster(request).catch(plainly);
  const start = startOfKubernetes(input);
  refuseOtherSignals(`To retry or delete the cluster, signal ${start.workflowId}.`);
  showWaitFor('kubernetes', input.ref);
  await startEntity(start);
  return awaitCluster(start.workflowId).catch(plainly);
}

/** The UI then shows the reason itself, and not that an activity has failed. */
const plainly = (error: unknown): Promise<never> => Promise.reject(failure(explain(error)));
