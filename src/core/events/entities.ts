// What the events of each kind of entity say of it.
import type { EntityRecord } from '../entity.ts';
import { parseWorkflowId, type EntityKind } from '../ids.ts';
import { isTakenOver } from '../installation.ts';
import type { KubernetesRecord } from '../kubernetes/record.ts';
import type { MachineRecord } from '../machine/record.ts';
import type { PoolOwnerRecord } from '../pool/owner.ts';
import type { PoolRecord } from '../pool/record.ts';
import type { News, Subject } from './event.ts';

interface Telling<R> {
  belongsTo?(record: R): Partial<Subject>;
  /** Whether its end leaves its VMs as they are. */
  leavesVms?(record: R): boolean | undefined;
}

const machine: Telling<MachineRecord> = {
  belongsTo: ({ owner, spec, claim }) => ({
    ...{ pool: owner?.pool, kubernetes: spec.vm.kubeadm?.joins?.name, cluster: spec.cluster.name },
    host: claim?.placement.host,
  }),
  leavesVms: ({ due, status }) => due.deletion?.forget || isTakenOver(status),
};

const pool: Telling<PoolRecord> = {
  belongsTo({ owner, spec }) {
    const { kind, name } = parseWorkflowId(owner?.workflowId ?? '') ?? {};
    return { kubernetes: kind === 'kubernetes' ? name : undefined, cluster: spec.template.cluster.name };
  },
  leavesVms: ({ deleting }) => deleting?.forget,
};

const worker: Telling<PoolOwnerRecord> = { leavesVms: ({ deletion }) => !deletion || deletion.forget };

const kubernetes: Telling<KubernetesRecord> = {
  ...worker,
  belongsTo: ({ spec }) => ({ cluster: spec.servers.spec.template.cluster.name }),
};

/** The workflows of Cluster API's objects have none, since their machines do. */
const TELLINGS: Partial<Record<EntityKind, Telling<EntityRecord>>> = { machine, pool, kubernetes, worker, osimage: {} };

export function subjectOf(kind: EntityKind, record: EntityRecord): Subject | undefined {
  const { namespace, name } = record.ref;
  const telling = TELLINGS[kind];
  return telling && { kind: kind as Subject['kind'], namespace, name, ...telling.belongsTo?.(record) };
}

export const newsOfEnd = (kind: EntityKind, record: EntityRecord): News =>
  TELLINGS[kind]?.leavesVms?.(record)
    ? { event: 'Forgotten', message: 'Slipway no longer manages it, and has destroyed nothing.' }
    : { event: 'Deleted', message: 'It is gone.' };
