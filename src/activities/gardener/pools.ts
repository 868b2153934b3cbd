import { checkImages, planProxmox } from '../../planners/gardener/proxmox/plan.ts';
import { summarizePools, type PoolPlan } from '../../model/gardener-pools.ts';
import { WorkerError } from '../../model/gardener.ts';
import { publishBounds } from './protocol.ts';
import type { Subject } from './operation-context.ts';

/** Plans a Worker of type `proxmox`, and records its images and its pools' bounds. */
export async function planPools(subject: Subject): Promise<PoolPlan> {
  const plan = planProxmox(subject.worker, subject.cluster);
  checkImages(plan);
  const { images, deployments } = summarizePools(plan);
  await subject.patchProviderStatus({ machineImages: images });
  await publishBounds(subject, deployments);
  return plan;
}

/** Says where VMs may be that Temporal has forgotten. A Worker that cannot be planned is deleted all the same. */
export function planPoolsToDelete(subject: Subject): PoolPlan {
  try {
    return planProxmox(subject.worker, subject.cluster);
  } catch (error) {
    if (error instanceof WorkerError) return { pools: [], notes: [] };
    throw error;
  }
}
