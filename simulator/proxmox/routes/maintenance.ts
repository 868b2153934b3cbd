import { powerCycle } from '../cluster/host-power.ts';
import { ApiError } from '../errors.ts';
import { oneOf, required } from '../schema/params.ts';
import { needs, route, type Call } from './route.ts';

/** What it takes to reboot a host, and to tell whether the cluster can bear that. */
export const maintenanceRoutes = [
  route(
    'POST /nodes/{node}/status',
    { permission: needs('/nodes/{node}', 'Sys.PowerMgmt'), params: { command: required(oneOf('reboot shutdown')) } },
    (call) => {
      void powerCycle(call.cluster, call.host, call.text('command'));
      return null;
    },
  ),
  route('GET /cluster/config/nodes', { permission: needs('/', 'Sys.Audit') }, corosyncNodes),
  route('GET /cluster/config/qdevice', { permission: needs('/', 'Sys.Audit'), needsWorker: true }, qdeviceStatus),
  route(
    'GET /nodes/{node}/ceph/status',
    { permission: needs('/', 'Sys.Audit', 'Datastore.Audit'), needsWorker: true },
    cephStatus,
  ),
];

function corosyncNodes({ cluster }: Call): unknown[] {
  if (cluster.config.clusterName === null) return [];
  return [...cluster.hosts.values()].map(({ name, address, votes }, index) => ({
    ...{ node: name, name, nodeid: String(index + 1) },
    ...{ quorum_votes: String(votes), ring0_addr: address },
  }));
}

function qdeviceStatus({ cluster: { config } }: Call): object {
  if (!config.qdevice) return {};
  const State = config.qdevice === 'connected' ? 'Connected' : 'Connect failed';
  return { Model: 'Net', Algorithm: 'Fifty-Fifty split', 'QNetd host': '192.0.2.250:5403', State };
}

function cephStatus({ cluster, node }: Call): object {
  const { ceph } = cluster.config;
  if (!ceph?.nodes.includes(node)) throw new ApiError('binary not installed: /usr/bin/ceph-mon');
  const hosts = ceph.nodes.map((name) => cluster.host(name));
  const down = hosts.filter(({ online }) => !online).length;
  const isRecovering = hosts.some(({ bootedAt }) => Date.now() - bootedAt < cluster.seconds.cephRecovery * 1000);
  const messages = {
    ...ceph.checks,
    ...(down > 0 && { OSD_DOWN: `${down} osds down` }),
    ...((down > 0 || isRecovering) && { PG_DEGRADED: 'Degraded data redundancy: 33 pgs degraded' }),
  };
  const checks = Object.entries(messages).map(
    ([code, message]) => [code, { severity: 'HEALTH_WARN', summary: { message, count: 1 }, muted: false }] as const,
  );
  const status = checks.length > 0 ? 'HEALTH_WARN' : 'HEALTH_OK';
  return { health: { status, checks: Object.fromEntries(checks), mutes: [] } };
}
