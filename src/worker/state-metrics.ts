// The metrics that say how things are. They come from one list of the workflows' memos, at the time of a scrape.
import type { Client } from '@temporalio/client';
import { Gauge, type Registry } from 'prom-client';
import { parseWorkflowId, taskQueueOf } from '../core/ids.ts';
import { kubernetesStatusSchema } from '../core/kubernetes/record.ts';
import { machineStatusSchema, phaseSchema } from '../core/machine/status.ts';
import { maintenanceStatusSchema } from '../core/maintenance/protocol.ts';
import { backupHealthSchema, BACKUPS_MEMO, STATUS_MEMO } from '../core/memo.ts';
import { poolStatusSchema } from '../core/pool/record.ts';
import { holds } from '../core/schema.ts';

/** Temporal allows ten visibility queries a second, and `slipway get` needs them more. */
const CACHE_MS = 15_000;
/** Prometheus gives a scrape 10 s. */
const TIMEOUT_MS = 8_000;

const OBJECT = ['namespace', 'name'] as const;
const STATUS = [...OBJECT, 'phase', 'reason'] as const;

/** By name, each with its help and the labels that it has beside `source`. */
const GAUGES = {
  state_readable: ['1 if Temporal has answered. If not, the metrics of machines, pools and clusters are absent.', []],
  machines: ['Machines, by phase.', ['namespace', 'phase']],
  offline_host_machines: ['Machines on a host that is offline.', ['cluster', 'host']],
  pool_status: ["1 for a pool's present phase and reason.", STATUS],
  pool_members: ["A pool's members that are wanted, current, updated or available.", [...OBJECT, 'state']],
  kubernetes_status: ["1 for a Kubernetes cluster's present phase and reason.", STATUS],
  kubernetes_nodes: ["A Kubernetes cluster's nodes that are wanted or available.", [...OBJECT, 'role', 'state']],
  maintenance_status: ["1 for a maintenance's present phase and reason.", STATUS],
  backup_last_timestamp_seconds: ["When a Kubernetes cluster's latest backup was taken.", OBJECT],
  backup_interval_seconds: ['How often a Kubernetes cluster is to be backed up. 0 is never.', OBJECT],
  backup_failing: ["1 if a Kubernetes cluster's last backup has failed.", OBJECT],
} as const;

/** Samples with the same labels add up. */
type Sample = [name: keyof typeof GAUGES, labels: Record<string, string>, value: number];

export function registerStateMetrics(registry: Registry, client: Client, source: string): void {
  let cached: { at: number; samples: Promise<Sample[]> } | undefined;
  function samples(): Promise<Sample[]> {
    if (!cached || Date.now() - cached.at > CACHE_MS) {
      const reading = client.withDeadline(Date.now() + TIMEOUT_MS, () => readSamples(client, source));
      cached = { at: Date.now(), samples: reading.catch(() => [['state_readable', {}, 0]]) };
    }
    return cached.samples;
  }

  for (const [name, [help, labels]] of Object.entries(GAUGES)) {
    // A server may start its worker again.
    registry.removeSingleMetric(`slipway_${name}`);
    const gauge: Gauge = new Gauge({
      ...{ name: `slipway_${name}`, help, labelNames: ['source', ...labels], registers: [registry] },
      async collect(): Promise<void> {
        const own = (await samples()).filter(([of]) => of === name);
        gauge.reset();
        for (const [, labels, value] of own) gauge.inc({ source, ...labels }, value);
      },
    });
  }
}

async function readSamples(client: Client, source: string): Promise<Sample[]> {
  const query =
    `TaskQueue = '${taskQueueOf(source)}' AND ExecutionStatus = 'Running' AND ` +
    "WorkflowType IN ('machine', 'pool', 'kubernetesCluster', 'maintain')";
  const [samples, seen, namespaces] = [[] as Sample[], new Set<string>(), new Set(['default'])];
  for await (const { workflowId, memo = {} } of client.workflow.list({ query, pageSize: 1000 })) {
    // For a moment after continue-as-new, both runs may be listed.
    if (seen.has(workflowId)) continue;
    const { namespace = 'default', name = '' } = parseWorkflowId(workflowId) ?? {};
    samples.push(...(SAMPLERS[workflowId.split('/')[0] ?? '']?.({ namespace, name }, memo) ?? []));
    seen.add(workflowId);
    namespaces.add(namespace);
  }
  const zeros = [...namespaces].flatMap((namespace) =>
    phaseSchema.options.map((phase): Sample => ['machines', { namespace, phase }, 0]),
  );
  return [['state_readable', {}, 1], ...zeros, ...samples];
}

type Sampler = (object: { namespace: string; name: string }, memo: Record<string, unknown>) => Sample[];

const SAMPLERS: Record<string, Sampler> = {
  machine({ namespace }, { [STATUS_MEMO]: status }) {
    if (!holds(machineStatusSchema, status)) return [];
    const { phase, reason, cluster, host } = status;
    const offline: Sample[] = reason === 'HostOffline' && host ? [['offline_host_machines', { cluster, host }, 1]] : [];
    return [['machines', { namespace, phase }, 1], ...offline];
  },

  pool(pool, { [STATUS_MEMO]: status }) {
    if (!holds(poolStatusSchema, status)) return [];
    const { phase, reason, replicas: wanted, current, updated, available } = status;
    const counts = Object.entries({ wanted, current, updated, available });
    return [
      ['pool_status', { ...pool, phase, reason: reason ?? '' }, 1],
      ...counts.map(([state, count]): Sample => ['pool_members', { ...pool, state }, count]),
    ];
  },

  kubernetes(cluster, { [STATUS_MEMO]: status, [BACKUPS_MEMO]: backups }) {
    if (!holds(kubernetesStatusSchema, status)) return [];
    const { phase, reason, servers: server, workers: worker, lastBackup } = status;
    const samples: Sample[] = [['kubernetes_status', { ...cluster, phase, reason: reason ?? '' }, 1]];
    for (const [role, { replicas: wanted, available }] of Object.entries({ server, worker }))
      for (const [state, count] of Object.entries({ wanted, available }))
        samples.push(['kubernetes_nodes', { ...cluster, role, state }, count]);
    if (lastBackup) samples.push(['backup_last_timestamp_seconds', cluster, Date.parse(lastBackup) / 1000]);
    if (holds(backupHealthSchema, backups))
      samples.push(
        ['backup_interval_seconds', cluster, backups.everySeconds],
        ['backup_failing', cluster, Number(backups.isFailing)],
      );
    return samples;
  },

  maintain(_, { [STATUS_MEMO]: status }) {
    if (!holds(maintenanceStatusSchema, status)) return [];
    const { namespace, cluster: name, phase, reason } = status;
    return [['maintenance_status', { namespace, name, phase, reason: reason ?? '' }, 1]];
  },
};
