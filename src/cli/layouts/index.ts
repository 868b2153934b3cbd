import type { KubernetesRecord, KubernetesStatus } from '../../core/kubernetes/record.ts';
import type { AttemptSummary, MachineRecord } from '../../core/machine/record.ts';
import { addressesOf, type MachineStatus } from '../../core/machine/status.ts';
import { leavingConcern, stayingConcernsIn } from '../../core/pool/concerns.ts';
import { budgetOf } from '../../core/pool/disruption.ts';
import { assessMembers, finishedIn, replicasOf } from '../../core/pool/member-health.ts';
import type { Member } from '../../core/pool/member.ts';
import type { PoolRecord, PoolStatus } from '../../core/pool/record.ts';

import type { PlanSummary } from '../../integrations/gardener/plan.ts';
import type { WorkerRecord, WorkerStatus } from '../../integrations/gardener/record.ts';
import type { OSImageRecord, OSImageSummary } from '../../integrations/rancher/record.ts';
import type { ListedKind, Status } from '../../operations/kinds/kind.ts';
import { pools } from '../../operations/kinds/pool.ts';
import { formatDuration } from '../text.ts';
import type { Section } from './sections.ts';

export interface Column<S extends Status> {
  title: string;
  /** Shown only by `-o wide`. */
  wide?: boolean;
  value(status: S): string | number | null | undefined;
}

/** How the command line shows one kind, given its status and its workflow's record. */
interface Layout<S extends Status = Status, R = unknown> {
  /** Those between NAME and AGE. */
  columns: Column<S>[];
  /** A few words for a line of progress. */
  brief(status: S): string;
  /** What `describe` shows below the status. */
  sections(record: R): Section[];
}

const STATE: Column<Status>[] = [
  { title: 'PHASE', value: ({ phase }) => phase },
  { title: 'REASON', value: ({ reason }) => reason },
];

const machineLayout: Layout<MachineStatus, MachineRecord> = {
  columns: [
    ...STATE,
    { title: 'HOST', value: ({ host }) => host },
    { title: 'VMID', value: ({ vmid }) => vmid },
    { title: 'ADDRESS', value: (status) => addressesOf(status)[0] },
    { title: 'CLUSTER', wide: true, value: ({ cluster }) => cluster },
    { title: 'POOL', wide: true, value: ({ pool }) => pool },
    { title: 'STORAGE', wide: true, value: ({ storage }) => storage },
    { title: 'ATTEMPT', wide: true, value: ({ attempt }) => attempt },
    { title: 'PROVIDER-ID', wide: true, value: ({ providerID }) => providerID },
  ],
  brief: (status) => [status.host && `${status.host}/${status.vmid}`, addressesOf(status)[0]].join(' ').trim(),
  sections: machineSections,
};

/** The spec holds references to secrets, never their values. */
function machineSections({ spec, image, verdicts, attempts, events }: MachineRecord): Section[] {
  const { connection, machineImages: _catalogue, ...cluster } = spec.cluster;
  const secret = connection.credentials.name;
  return [
    {
      title: 'Spec',
      value: {
        ...spec.vm,
        resolvedImage: 'name' in spec.vm.image ? image : undefined,
        scheduling: spec.scheduling,
        cluster: { ...cluster, endpoints: connection.endpoints, secret },
      },
    },
    {
      title: 'Placement',
      table: [
        ['HOST', 'VERDICT', 'SCORE', 'DETAIL'],
        ...verdicts.map(({ host, reason, score, detail }) => [host, reason, score?.toFixed(2) ?? '', detail]),
      ],
    },
    { title: 'Attempts', table: [['#', 'KIND', 'STARTED', 'TOOK', 'OUTCOME'], ...attempts.map(attemptRow)] },
    {
      title: 'Events',
      table: [['TIME', 'EVENT', 'DETAIL'], ...events.map(({ at, event, message }) => [timeOf(at), event, message])],
    },
  ];
}

const timeOf = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');

function attemptRow({ number, kind, startedAt, endedAt, outcome, reason, message }: AttemptSummary): string[] {
  const took = endedAt === undefined ? '' : `${((endedAt - startedAt) / 1000).toFixed(1)}s`;
  return [
    String(number),
    kind,
    timeOf(startedAt),
    took,
    [outcome ?? 'Under way', reason, message].filter(Boolean).join(': '),
  ];
}

const poolLayout: Layout<PoolStatus, PoolRecord> = {
  columns: [
    ...STATE,
    { title: 'REPLICAS', value: ({ replicas }) => replicas },
    { title: 'AUTOSCALED', wide: true, value: ({ min, max }) => max && `${min} to ${max}` },
    { title: 'CURRENT', value: ({ current }) => current },
    { title: 'UPDATED', value: ({ updated }) => updated },
    { title: 'AVAILABLE', value: ({ available }) => available },
    { title: 'CLUSTER', wide: true, value: ({ cluster }) => cluster },
    { title: 'OWNER', wide: true, value: (status) => pools.ownerOf(status) },
  ],
  brief: ({ phase, available, updated, replicas, current, nodesUnchecked }) =>
    phase === 'Deleting'
      ? `${current} left`
      : `${available}/${replicas} available, ${updated} updated${nodesUnchecked ? ', Nodes unchecked' : ''}`,
  sections: poolSections,
};

function poolSections(pool: PoolRecord): Section[] {
  const { template, zones, kubeconfig, replicas: _replicas, ...rollout } = pool.spec;
  const { maxTotal, minAvailable } = budgetOf(pool.spec, replicasOf(pool));
  return [
    { title: 'Members', table: [['NAME', 'UPDATED', 'ZONE', 'HOST', 'PHASE', 'NODE', 'DETAIL'], ...memberRows(pool)] },
    {
      title: 'Rollout',
      value: {
        ...rollout,
        budget: `at least ${minAvailable} available, at most ${maxTotal} in all`,
        zones: Object.fromEntries(zones.map(({ name, hosts }) => [name, hosts.join(', ')])),
        kubeconfig: kubeconfig && `Secret ${kubeconfig.name}${pool.workload.access === 'none' ? ' (absent)' : ''}`,
      },
    },
    { title: 'Template', value: { ...template.vm, scheduling: template.scheduling } },
  ];
}

function memberRows(pool: PoolRecord): string[][] {
  const now = Date.now();
  const isUpdated = finishedIn(pool);
  const stayingConcern = stayingConcernsIn(pool, now);
  const concerns = new Map(assessMembers(pool, now).map((one) => [one.member, stayingConcern(one)]));
  const detailOf = (member: Member): string => {
    const concern = leavingConcern(member, pool) ?? concerns.get(member);
    const { reason, message } = concern ?? member.status;
    return reason ? `${reason}: ${message}` : '';
  };
  return pool.members.map((member) => {
    const { name, zone = '-', status, node } = member;
    const updated = isUpdated(member) ? 'yes' : 'no';
    return [name, updated, zone, status.host ?? '-', status.phase, node?.state ?? '-', detailOf(member)];
  });
}

const share = ({ available, replicas }: KubernetesStatus['servers']): string => `${available}/${replicas}`;

const kubernetesLayout: Layout<KubernetesStatus, KubernetesRecord> = {
  columns: [
    ...STATE,
    {
      title: 'VERSION',
      value: ({ version, running }) =>
        [...new Set([...(running?.workers ?? []), ...(running?.servers ?? []), version])].join('>'),
    },
    { title: 'SERVERS', value: ({ servers }) => share(servers) },
    { title: 'WORKERS', value: ({ workers }) => share(workers) },
    { title: 'ADDRESS', value: ({ api }) => api },
    {
      title: 'BACKUP',
      value: ({ lastBackup }) => lastBackup && `${formatDuration(Date.now() - Date.parse(lastBackup))} ago`,
    },
    { title: 'CLUSTER', wide: true, value: ({ cluster }) => cluster },
  ],
  brief: ({ phase, servers, workers }) =>
    phase === 'Deleting' ? '' : `${share(servers)} servers, ${share(workers)} workers`,
  sections: ({ pools: owned, spec: { network, backups, addons, servers } }) => [
    {
      title: 'Pools',
      table: [
        ['NAME', 'PHASE', 'AVAILABLE', 'UPDATED', 'DETAIL'],
        ...Object.entries(owned).flatMap(([name, { status }]) =>
          status ? [[`pool/${name}`, status.phase, share(status), String(status.updated), status.message ?? '']] : [],
        ),
      ],
    },
    {
      title: 'Spec',
      value: {
        network,
        backups,
        addons: addons.map(({ file }) => file),
        mirror: { ...servers.spec.template.vm.kubeadm?.mirror, ca: undefined },
      },
    },
  ],
};

const workerLayout: Layout<WorkerStatus, WorkerRecord> = {
  columns: [
    { title: 'TYPE', value: ({ type }) => type },
    ...STATE,
    { title: 'OPERATION', wide: true, value: ({ operation }) => operation },
  ],
  brief: () => '',
  sections: ({ summary }) => (summary ? planSections(summary) : []),
};

export const planSections = ({ images, deployments }: PlanSummary): Section[] => [
  { title: 'Images', value: images },
  {
    title: 'Deployments',
    table: [
      ['NAME', 'POOL', 'ZONES', 'MIN', 'MAX', 'REVISION'],
      ...deployments.map(({ name, pool, zones, minimum, maximum, revision }) =>
        [name, pool, zones.join(','), minimum, maximum, revision].map(String),
      ),
    ],
  },
];

const clustersOf = ({ clusters }: OSImageSummary): string | undefined =>
  clusters ? `${clusters.ready}/${clusters.desired}` : undefined;

const osImageLayout: Layout<OSImageSummary, OSImageRecord> = {
  columns: [
    ...STATE,
    { title: 'VERSION', value: ({ version }) => version },
    { title: 'CLUSTERS', value: clustersOf },
    { title: 'IMAGE', wide: true, value: ({ image }) => image },
    { title: 'BUNDLE', wide: true, value: ({ bundle }) => bundle },
    { title: 'PLAN', wide: true, value: ({ plan }) => plan },
  ],
  brief: (status) => clustersOf(status) ?? '',
  sections: ({ status }) => [
    {
      title: 'Clusters that are not ready',
      table: [
        ['CLUSTER', 'STATE', 'MESSAGE'],
        ...(status?.notReady ?? []).map(({ cluster, state, message }) => [cluster, state, message]),
      ],
    },
  ],
};

export const LAYOUTS: Record<ListedKind, Layout> = {
  machine: machineLayout,
  pool: poolLayout,
  kubernetes: kubernetesLayout,
  worker: workerLayout,
  osimage: osImageLayout,
};
