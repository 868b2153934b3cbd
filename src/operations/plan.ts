// `apply --dry-run`. It writes nothing, and starts no service.
import { planMachines, type MachinePlan } from '../activities/dry-run.ts';
import type { EntityKind } from '../model/ids.ts';
import type { Sighting } from '../model/attempt.ts';
import type { Explained } from '../model/reasons.ts';
import { loadManifests, type ManifestOptions } from './manifests.ts';
import { actionOf, Reviewer } from './review.ts';
import { secretsWith } from './proxmox.ts';
import type { Session } from './session.ts';

export interface PlanOptions extends ManifestOptions {
  adopt?: boolean;
}

export interface Plan {
  objects: PlannedObject[];
  /** What the controllers would write to Kubernetes, such as the Bundle of a ManagedOSImage. */
  documents: object[];
}

export interface PlannedObject {
  kind: EntityKind;
  namespace: string;
  name: string;
  /** What `apply` would report. */
  action: ReturnType<typeof actionOf>;
  /** Those of its machines that have no place yet. */
  machines: PlannedMachine[];
}

export interface PlannedMachine {
  name: string;
  /** Where its VM would be built, or, if `adopted`, where it is. */
  place?: { host: string; vmid: number; storage: string; adopted: boolean };
  /** Why it would wait or fail. */
  obstacle?: Explained;
  /** Given for the first machine that needs this download. */
  download?: { url: string; host: string; storage: string };
  warnings: string[];
}

export async function plan(session: Session, options: PlanOptions): Promise<Plan> {
  const { adopt = false } = options;
  const manifests = await loadManifests(session, options, 'plan');
  const offline = !(await session.joinIfUp());
  const reviews = await new Reviewer(session, manifests, { ...options, offline }).reviewAll();
  const groups = reviews.map(({ kind, entry, existing }) => kind.toPlace?.(entry, existing) ?? []);
  const secrets = secretsWith(session, manifests.secrets);
  const plans = await planMachines(groups.flat(), { secrets, schedulerSettings: {} });
  const byRef = new Map(plans.map((one) => [one.ref, one]));
  return {
    objects: reviews.map((reviewed, index) => ({
      kind: reviewed.kind.name,
      namespace: reviewed.entry.ref.namespace,
      name: reviewed.entry.ref.name,
      action: actionOf(reviewed),
      machines: (groups[index] ?? []).map(({ ref }) => outcomeOf(byRef.get(ref) as MachinePlan, adopt)),
    })),
    documents: manifests.bundles.map(({ spec }) => spec),
  };
}

function outcomeOf({ ref: { name }, answer, download }: MachinePlan, adopt: boolean): PlannedMachine {
  switch (answer.kind) {
    case 'granted': {
      const { host, vmid, storage } = answer.reservation.placement;
      return { name, place: { host, vmid, storage, adopted: false }, download, warnings: answer.warnings };
    }
    case 'refused':
      return { name, obstacle: { reason: answer.reason, message: answer.message }, warnings: [] };
    case 'found':
      return { name, ...takeOver(answer.vms, adopt), warnings: [] };
  }
}

function takeOver(vms: Sighting[], adopt: boolean): Pick<PlannedMachine, 'place' | 'obstacle'> {
  const [only, ...more] = vms;
  if (adopt && only && more.length === 0) {
    return { place: { host: only.host, vmid: only.vmid, storage: only.storage, adopted: true } };
  }
  const where = vms.map(({ host, vmid }) => `VM ${vmid} on ${host}`).join(' and ');
  const cure = more.length > 0 ? 'Remove all but one.' : 'If no machine claims it, --adopt takes it over.';
  return { obstacle: { reason: 'AlreadyExists', message: `Its tag is on ${where}. ${cure}` } };
}
