// Decisions about the objects that machine-controller-manager is running.
import { z } from 'zod';
import { TAKEOVER_ANNOTATION } from '../../model/gardener.ts';
import type { PlannedDeployment } from './deployments.ts';
import { listOf } from './values.ts';

const replicas = z.number().default(0);
const template = z.object({
  metadata: z.object({ annotations: z.record(z.string(), z.string()).optional() }).optional(),
  spec: z.object({ class: z.object({ name: z.string().default('') }).prefault({}) }).prefault({}),
});

export const liveDeployment = z.object({
  metadata: z.object({
    name: z.string(),
    generation: z.number().default(0),
    creationTimestamp: z.string().default(''),
    finalizers: listOf(z.string()),
  }),
  spec: z.object({ replicas, template }),
  status: z
    .object({
      observedGeneration: replicas,
      replicas,
      updatedReplicas: replicas,
      unavailableReplicas: replicas,
      preservedFailedReplicas: replicas,
      conditions: listOf(z.object({ type: z.string(), status: z.string() })),
      failedMachines: listOf(
        z.object({
          name: z.string().default(''),
          lastOperation: z.object({ description: z.string().default('') }).prefault({}),
        }),
      ),
    })
    .prefault({}),
});

export const liveSet = z.object({ spec: z.object({ template: template.prefault({}) }) });

export type LiveDeployment = z.infer<typeof liveDeployment>;
type LiveSet = z.infer<typeof liveSet>;

const classOf = ({ spec }: LiveDeployment | LiveSet): string => spec.template.spec.class.name;

export interface Scaling {
  hibernating: boolean;
  /** Whether any pool leaves the autoscaler room. */
  autoscaled: boolean;
  /** Every deployment in the namespace. */
  live: LiveDeployment[];
  /** The count from before a migration. */
  restored?: number;
}

export function chooseReplicas(
  { name, minimum, maximum }: Pick<PlannedDeployment, 'name' | 'minimum' | 'maximum'>,
  { hibernating, autoscaled, live, restored }: Scaling,
): number {
  if (hibernating) return 0;
  if (!autoscaled) return minimum;
  const current = live.find(({ metadata }) => metadata.name === name)?.spec.replicas;
  if (current === undefined) return restored ?? minimum;
  // Within its bounds the count is the autoscaler's. After hibernation it is 0, and so rises to the minimum.
  return Math.min(Math.max(current, minimum), maximum);
}

/** Why taking over these deployments would replace or remove nodes, if it would. */
export function takeoverObjection(planned: PlannedDeployment[], live: LiveDeployment[]): string | undefined {
  const differences = live.flatMap((deployment) => {
    const { name } = deployment.metadata;
    const wanted = planned.find((each) => each.name === name)?.machineClass.metadata.name;
    if (wanted === classOf(deployment)) return [];
    return wanted ? `${name} would move from class ${classOf(deployment)} to ${wanted}` : `${name} would be deleted`;
  });
  if (differences.length === 0) return undefined;
  return (
    `taking over this Worker would replace running nodes, so its machines were left as they are: ` +
    `${differences.join('; ')}. To go ahead, annotate the Worker with ${TAKEOVER_ANNOTATION}=accepted`
  );
}

export function describeFailedMachines(deployments: LiveDeployment[]): string | undefined {
  const namesByCause = new Map<string, string[]>();
  for (const { name, lastOperation } of deployments.flatMap(({ status }) => status.failedMachines)) {
    namesByCause.set(lastOperation.description, [...(namesByCause.get(lastOperation.description) ?? []), `"${name}"`]);
  }
  const errors = [...namesByCause].map(([cause, names]) => `${names.join(', ')}: ${cause}`);
  if (errors.length === 0) return undefined;
  const summary =
    errors.length === 1 ? `1 error occurred: ${errors[0]}` : `${errors.length} errors occurred: [${errors.join(', ')}]`;
  return `machine(s) failed: ${summary}`;
}

/** What is still missing before these deployments count as available; undefined once they do. */
export function whyUnavailable(
  deployments: LiveDeployment[],
  sets: LiveSet[],
  hibernating: boolean,
): string | undefined {
  const sum = (field: 'replicas' | 'updatedReplicas' | 'unavailableReplicas' | 'preservedFailedReplicas'): number =>
    deployments.reduce((total, { status }) => total + status[field], 0);
  const [all, updated, unavailable] = [sum('replicas'), sum('updatedReplicas'), sum('unavailableReplicas')];
  if (hibernating) return all > 0 ? `${all} machine(s) are still to be removed for hibernation` : undefined;
  const [unstarted] = withoutSet(deployments, sets);
  if (unstarted) return `machine-controller-manager has made no MachineSet for class ${classOf(unstarted)} yet`;
  if (updated !== all) return `${updated} of ${all} machine(s) are up to date`;
  if (unavailable > sum('preservedFailedReplicas')) return `${unavailable} machine(s) are not available yet`;
  return deployments.map(whyUnhealthy).find((reason) => reason !== undefined);
}

const withoutSet = (deployments: LiveDeployment[], sets: LiveSet[]): LiveDeployment[] =>
  deployments.filter((deployment) => !sets.some((set) => classOf(set) === classOf(deployment)));

const HEALTHY: Record<string, string> = {
  Available: 'True',
  Progressing: 'True',
  ReplicaFailure: 'False',
  Frozen: 'False',
};

function whyUnhealthy({ metadata: { name, generation }, status }: LiveDeployment): string | undefined {
  if (status.observedGeneration < generation) return `machine-controller-manager has not seen the latest ${name} yet`;
  const wrong = status.conditions.find(({ type, status }) => (HEALTHY[type] ?? status) !== status);
  if (wrong) return `${name} has condition ${wrong.type}=${wrong.status}`;
  return status.conditions.some(({ type }) => type === 'Available') ? undefined : `${name} is not Available yet`;
}

/** It has claimed a deployment, and two minutes on has still made no MachineSet for it. */
export const isManagerStuck = (deployments: LiveDeployment[], sets: LiveSet[], now: number): boolean =>
  withoutSet(deployments, sets).some(
    ({ metadata }) =>
      metadata.finalizers.includes('machine.sapcloud.io/machine-controller-manager') &&
      now - Date.parse(metadata.creationTimestamp) > 2 * 60_000,
  );
