// The operations on a Worker in Kubernetes. Slipway makes the VMs of type `proxmox` itself.
import { ApplicationFailure, proxyActivities } from '@temporalio/workflow';
import type { GardenerActivities } from '../../activities/gardener/index.ts';
import type { WaitGoal } from '../../activities/gardener/waits.ts';
import { runningLink } from '../../core/link.ts';
import { passOn } from '../../core/pool/owner.ts';
import { summarizePools, type PlannedPool } from '../../integrations/gardener/plan.ts';
import type { ErrorCode, Operation } from '../../integrations/gardener/record.ts';
import { restForPools, tendPools } from '../pool/owner.ts';
import { GARDENER_STEP, GARDENER_TIMING } from '../retries.ts';
import type { WorkerState } from './state.ts';

const steps = proxyActivities<GardenerActivities>(GARDENER_STEP);

const CODES: Record<string, ErrorCode> = {
  AuthenticationFailed: 'ERR_INFRA_UNAUTHENTICATED',
  PermissionDenied: 'ERR_INFRA_UNAUTHORIZED',
  NoHostFits: 'ERR_INFRA_RESOURCES_DEPLETED',
  StorageFull: 'ERR_INFRA_RESOURCES_DEPLETED',
  ChecksumMismatch: 'ERR_CONFIGURATION_PROBLEM',
  UntrustedCertificate: 'ERR_CONFIGURATION_PROBLEM',
};

export async function operateOwnMachines(worker: WorkerState, operation: Operation): Promise<void> {
  const { record } = worker;
  // The Worker is the record that VMs with its pools' tags are its own, here or after a move to another seed.
  record.adopt = true;
  if (operation.asked) passOn(record, 'apply', 'retry');
  const forget = operation.type === 'Migrate' || operation.force;
  record.deletion = forget || operation.type === 'Delete' ? { forget } : undefined;
  if (record.deletion) {
    const { pools } = forget ? { pools: [] } : await steps.planPoolsToDelete(operation);
    for (const { name, spec } of pools) (record.pools[name] ??= { link: runningLink() }).spec ??= spec;
    return converge(worker, operation, []);
  }
  const plan = await steps.planPools(operation);
  worker.planned(summarizePools(plan));
  await converge(worker, operation, plan.pools);
}

async function converge(worker: WorkerState, operation: Operation, pools: PlannedPool[]): Promise<void> {
  const deadline = Date.now() + GARDENER_TIMING.wait;
  for (;;) {
    const shortfall = await tendPools(worker, pools);
    if (!shortfall) return;
    const { reason, message, stuck } = shortfall;
    if (stuck || Date.now() >= deadline) {
      const cause = stuck ? message : `timed out: ${message}`;
      throw ApplicationFailure.nonRetryable(cause.replace(/\.$/, ''), 'WorkerError', ...[CODES[reason] ?? []].flat());
    }
    worker.show({ reason, message });
    await worker.entity.rest(restForPools(worker.record));
    await worker.entity.endIfReset();
    await steps.checkOperation(operation);
  }
}

// Types `openstack` and `kubevirt`, whose VMs Gardener's machine-controller-manager makes.

export async function reconcileManagedMachines(worker: WorkerState, operation: Operation): Promise<void> {
  if (operation.workerType === 'openstack') await steps.ensureServerGroups(operation);
  const plan = await steps.applyMachineClasses(operation);
  worker.planned(plan);
  const hibernating = await steps.applyMachineDeployments(operation, plan.deployments);
  const deployments = plan.deployments.map(({ name }) => name);
  await waitFor(worker, operation, { until: 'available', deployments, hibernating });
  await steps.removeUnwantedMachines(operation, plan.deployments);
  await waitFor(worker, operation, { until: 'othersGone', deployments });
  if (hibernating) await steps.stopMachineManager(operation);
  await steps.removeUnusedResources(operation, plan.deployments);
}

export async function deleteManagedMachines(worker: WorkerState, operation: Operation): Promise<void> {
  await steps.prepareMachineDeletion(operation);
  await waitFor(worker, operation, { until: 'credentialsHeld' });
  await steps.removeUnwantedMachines(operation, []);
  await waitFor(worker, operation, { until: 'allGone' });
  await steps.removeUnusedResources(operation, []);
}

async function waitFor(worker: WorkerState, operation: Operation, goal: WaitGoal): Promise<void> {
  const deadline = Date.now() + GARDENER_TIMING.wait;
  let missing: string | undefined;
  while ((missing = await steps.awaitMachines(operation, { goal, known: missing, deadline }))) {
    worker.show({ reason: 'WaitingForMachines', message: `Waiting: ${missing}.` });
  }
}
