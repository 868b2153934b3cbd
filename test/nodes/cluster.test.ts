// One KubernetesCluster from its first file to its deletion, on real guests. Each test goes on from the one before.
import { X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { startOperator, type Operator } from './operator.ts';
import { startWriter } from './writer.ts';

const [OLD, NEW] = ['v1.33.4', 'v1.34.3'];
const APPLY = 'apply -f prod.yaml --yes --timeout 30m';
const BUSYBOX = '--image=docker.io/library/busybox:1.37';
const TEN_YEARS = 3652 * 86_400_000;

let operator: Operator, kubectl, identity;

const list = async (what: string) => JSON.parse(await kubectl(`get ${what} -o json`)).items;
const names = (objects) => objects.map(({ metadata }) => metadata.name).sort();
const servers = (...numbers) => numbers.map((number) => `prod-cp-${number}`);
const workers = (...numbers) => numbers.map((number) => `prod-general-${number}`);
const vmOf = (name: string) => operator.vms().find(({ config }) => config.name === name);
const runs = (name: string) => eventually(() => vmOf(name)?.status).toBe('running');
const status = async () => (await operator.cli.get('kubernetes'))[0];
const identityNow = () => kubectl('get namespace kube-system -o jsonpath={.metadata.uid}');
const isReady = ({ status }) => status.conditions.some(({ type, status }) => type === 'Ready' && status === 'True');

/** The Nodes, the VMs and etcd's members agree. Only `kubeadm init` writes super-admin.conf. */
async function expectCluster(
  expected: { servers: string[]; workers: string[]; founders: string[] },
  lost: string[] = [],
) {
  const all = [...expected.servers, ...expected.workers].sort();
  const nodes = (await list('nodes')).filter(({ metadata }) => !lost.includes(metadata.name));
  expect([names(nodes), names(nodes.filter(isReady))]).toEqual([all, all]);
  for (const { metadata, spec } of nodes) {
    const { config, node } = vmOf(metadata.name);
    expect(spec.providerID).toBe(`proxmox://${/uuid=([^,]+)/.exec(config.smbios1)[1]}`);
    expect(metadata.labels).toMatchObject({ 'topology.proxmox.sinextra.dev/node': node });
  }
  const pki = '/etc/kubernetes/pki/etcd';
  const members = await kubectl(
    `-n kube-system exec etcd-${expected.servers[0]} -- etcdctl member list -w json`,
    ...[`--cacert=${pki}/ca.crt`, `--cert=${pki}/peer.crt`, `--key=${pki}/peer.key`],
  );
  expect(
    JSON.parse(members)
      .members.map(({ name }) => name)
      .sort(),
  ).toEqual(expected.servers.toSorted());
  const founders = [];
  for (const name of expected.servers)
    if ((await operator.site.shell(name, 'ls /etc/kubernetes')).includes('super-admin.conf')) founders.push(name);
  expect(founders).toEqual(expected.founders);
  expect(await identityNow()).toBe(identity);
}

/** From a pod on a server to the pods on the workers. */
async function expectService(server: string, client: string) {
  await kubectl(`run ${client} ${BUSYBOX}`, `--overrides={"spec":{"nodeName":"${server}"}}`, '--', 'sleep', '3600');
  await eventually(() =>
    kubectl(`exec ${client} -- wget -T 3 -qO- http://web.default.svc.cluster.local/hostname`),
  ).toMatch(/^web-/);
  await kubectl(`delete pod ${client} --now`);
}

beforeAll(async () => {
  operator = await startOperator(4);
  kubectl = operator.kubectlOf('prod');
});
afterAll(() => operator?.stop());

test('`init` and `apply` give three servers and two workers, though Slipway is killed twice', async () => {
  await operator.init('prod', '--api 192.0.2.9 --addresses 192.0.2.10-192.0.2.49/24 --gateway 192.0.2.1');
  operator.edit('prod', (spec) => {
    spec.version = OLD;
    spec.controlPlane.healAfter = '1m';
    Object.assign(spec.pools[0], { replicas: 2, healAfter: '1m' });
  });
  const applied = operator.slipway(APPLY);
  for (const name of servers(1, 2)) await Promise.race([applied, runs(name).then(operator.killSlipway)]);
  await applied;
  await operator.saveKubeconfig('prod');
  identity = await identityNow();
  await expectCluster({ servers: servers(1, 2, 3), workers: workers(1, 2), founders: servers(1) });
});

test('nodes are linked clones that downloaded nothing, and keep no seed', async () => {
  const clones = operator.site.sim.requests.filter(({ path, status }) => path.endsWith('/clone') && status === 200);
  expect(clones.map(({ params }) => params.full)).toEqual(Array(5).fill('0'));
  for (const { config } of operator.vms()) {
    expect(await operator.site.shell(config.name, 'cat /var/log/slipway.log')).not.toMatch(
      /^== (Install|Download|Pull)/m,
    );
  }
  await eventually(() => operator.site.sim.state().volumes.filter(({ volid }) => volid.includes(':iso/'))).toEqual([]);
});

test('workers hold no key of the cluster, and no certificate expires within ten years', async () => {
  const { shell } = operator.site;
  const lines = await shell(
    'prod-cp-1',
    'cd /etc/kubernetes/pki; sed -sn 3p ca.key sa.key etcd/ca.key front-proxy-ca.key',
  );
  const find = `grep -rlsF '${lines.trim()}' /etc /var/lib/cloud /run/cloud-init || true`;
  expect(await shell('prod-cp-2', find)).toContain('sa.key');
  for (const name of workers(1, 2)) expect(await shell(name, find)).toBe('');
  for (const name of [...servers(1, 2), ...workers(1)]) {
    const files = '$(find /etc/kubernetes -name "*.crt") /var/lib/kubelet/pki/kubelet-client-current.pem';
    const inKubeconfigs = `awk '/client-certificate-data/ { print $2 }' /etc/kubernetes/*.conf | base64 -d`;
    const pems = (await shell(name, `cat ${files}; ${inKubeconfigs}`)).match(/-+BEGIN CERT[^]*?END CERTIFICATE-+/g);
    const soon = pems
      .map((pem) => new X509Certificate(pem))
      .filter(({ validTo }) => Date.parse(validTo) < Date.now() + TEN_YEARS);
    expect(soon.map(({ subject }) => subject)).toEqual([]);
  }
});

test('a pod reaches a Service on other nodes by its DNS name', async () => {
  await kubectl(`create deployment web --replicas=2 ${BUSYBOX} -- httpd -f -p 80 -h /etc`);
  await kubectl('expose deployment web --port=80');
  await expectService(servers(2)[0], 'first');
});

test('labels and taints change on the live Nodes', async () => {
  const taint = { key: 'example.com/slow', effect: 'PreferNoSchedule' };
  operator.edit('prod', ({ pools }) => Object.assign(pools[0], { labels: { tier: 'web' }, taints: [taint] }));
  await operator.slipway(APPLY);
  const nodes = await list('nodes -l tier=web');
  expect(nodes.map(({ metadata, spec }) => [metadata.name, spec.taints])).toEqual(
    workers(1, 2).map((name) => [name, [taint]]),
  );
});

test('an upgrade by one minor version loses no acknowledged write, though Slipway is killed twice', async () => {
  const stopWriter = startWriter(join(operator.cli.folder, 'prod.kubeconfig'));
  operator.edit('prod', (spec) => (spec.version = NEW));
  const applied = operator.slipway(APPLY);
  for (const name of [...servers(5), ...workers(3)])
    await Promise.race([applied, runs(name).then(operator.killSlipway)]);
  await applied;
  const { acknowledged, longestGapMs } = await stopWriter();
  process.stderr.write(
    `${acknowledged.length} writes were acknowledged, and the longest gap was ${longestGapMs} ms.\n`,
  );

  expect(acknowledged.length).toBeGreaterThan(100);
  const stored = new Set(names(await list('configmaps -l by=writer')));
  expect(acknowledged.filter((name) => !stored.has(name))).toEqual([]);
  await expectCluster({ servers: servers(4, 5, 6), workers: workers(3, 4), founders: [] });
  expect((await list('nodes')).map(({ status }) => status.nodeInfo.kubeletVersion)).toEqual(Array(5).fill(NEW));
  expect(await kubectl('-n kube-system get daemonset kube-proxy -o wide')).toContain(`kube-proxy:${NEW}`);
  expect(await operator.slipway('get backups')).toContain('upgrade');
  expect(operator.templates().filter(({ config }) => !config.name.includes(NEW))).toEqual([]);
  await expectService(servers(4)[0], 'second');
});

test('the server and the worker of a lost host are replaced', async () => {
  const { sim } = operator.site;
  const hostOf = (name: string) => vmOf(name).node;
  const host = servers(4, 5, 6)
    .map(hostOf)
    .find((one) => workers(3, 4).map(hostOf).includes(one));
  const survives = (name: string) => hostOf(name) !== host;
  const expected = {
    servers: [...servers(4, 5, 6).filter(survives), ...servers(7)],
    workers: [...workers(3, 4).filter(survives), ...workers(5)],
    founders: [],
  };
  // Their VMs may still run for all that Slipway knows, so their Nodes stay until the host is back.
  const lost = [...servers(4, 5, 6), ...workers(3, 4)].filter((name) => !survives(name));
  await sim.crashNode(host);
  await eventually(() => expectCluster(expected, lost)).toBeUndefined();
  await expectService(servers(7)[0], 'third');

  sim.bootNode(host);
  await eventually(() => operator.vms()).toHaveLength(5);
  await eventually(status).toMatchObject({ phase: 'Ready' });
  await expectCluster(expected);
});

test('with every server lost nothing is destroyed, and `restore` brings the cluster back, though Slipway is killed twice', async () => {
  await kubectl('create configmap before');
  await operator.slipway('backup prod -o prod.tar.gz');
  await kubectl('create configmap after');
  const before = operator.vms().map(({ config }) => config.name);
  const isServer = (name: string) => name.includes('-cp-');
  for (const name of before.filter(isServer)) await operator.site.sim.stopGuest(vmOf(name).vmid);
  await eventually(status).toMatchObject({
    reason: 'NoMajority',
    message: expect.stringContaining('slipway restore prod'),
  });
  expect(operator.vms().map(({ config }) => config.name)).toEqual(before);

  const restored = operator.slipway('restore prod --from prod.tar.gz --yes --timeout 30m');
  for (const name of servers(8, 9)) await Promise.race([restored, runs(name).then(operator.killSlipway)]);
  await restored;
  await expectCluster({
    servers: servers(8, 9, 10),
    workers: before.filter((name) => !isServer(name)),
    founders: servers(8),
  });
  const dns = await list('pods -n kube-system -l k8s-app=kube-dns');
  expect(names(await list('nodes'))).toEqual(expect.arrayContaining(dns.map(({ spec }) => spec.nodeName)));
  expect(names(await list('configmaps -l !by'))).toEqual(['before', 'kube-root-ca.crt']);
  await expectService(servers(9)[0], 'fourth');
});

test('deleting it leaves no VM, template or seed', async () => {
  await operator.slipway('delete kubernetes/prod --yes');
  const { guests, volumes } = operator.site.sim.state();
  expect([guests, volumes.filter(({ volid }) => !volid.includes(':import/'))]).toEqual([[], []]);
});
