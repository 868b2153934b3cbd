// In a management cluster, its objects say what a Secret is for. A workflow's input does not.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { simulatorForTest } from '../../support/simulator.ts';
import { startTemporal } from '../../support/temporal.ts';
import { startManagement } from './management.ts';
import { newSite } from './site.ts';

const SOURCE = 'management';

let management;
beforeAll(async () => {
  management = await startManagement(startTemporal(), 'v1beta2', { args: [`--source=${SOURCE}`] });
});
afterAll(() => Promise.all([management?.stop(), management?.temporal.stop()]));

const idOf = ({ namespace }, name: string) => `machine/${SOURCE}/${namespace}/${name}`;
const handleOf = (site, name: string) => management.temporal.client.workflow.getHandle(idOf(site, name));

/** A site with the machine `a`, and a copy of that machine's spec to tamper with. */
async function built(context) {
  const site = await newSite(management, context, { nodes: [{ name: 'pve1' }] });
  await site.readyCluster();
  await site.createMachine('a');
  await site.machineReaches('a', 'Ready');
  const { providerID, ...spec } = (await handleOf(site, 'a').query('record')).spec;
  return { site, spec: { ...spec, scheduling: {} } };
}

/** Starts the machine `b` by hand, and returns its status once it has got as far as it can. */
async function byHand(site, spec) {
  const args = [{ ref: { source: SOURCE, namespace: site.namespace, name: 'b' }, uuid: randomUUID(), spec }];
  const options = { workflowId: idOf(site, 'b'), taskQueue: `slipway-${SOURCE}`, args };
  const handle = await management.temporal.client.workflow.start('machine', options);
  const status = async () => (await handle.describe()).memo.status;
  await eventually(async () => Object.values(await status()).join()).toMatch(/Running|Failed|NotApplied/);
  return status();
}

describe.concurrent('a machine that is started by hand', () => {
  test("does not send a cluster's token to another endpoint", async (context) => {
    const [{ site, spec }, other] = await Promise.all([
      built(context),
      simulatorForTest({}, {}, context.onTestFinished),
    ]);
    Object.assign(spec.cluster.connection, { endpoints: [other.url], tls: { ca: other.ca } });
    context.expect([(await byHand(site, spec)).reason, other.requests]).toEqual(['NotApplied', []]);
  });

  test("gets the ProxmoxCluster's endpoints and trust, whatever it adds to them", async (context) => {
    const [{ site, spec }, other] = await Promise.all([
      built(context),
      simulatorForTest({}, {}, context.onTestFinished),
    ]);
    Object.assign(spec.cluster.connection, { endpoints: [other.url, site.sim.url], tls: { insecure: true } });
    context.expect([(await byHand(site, spec)).phase, other.requests]).toEqual(['Running', []]);
  });

  test.for([
    ['token', 'PROXMOX_SECRET'],
    ['prod-kubeconfig', 'value'],
  ])('does not boot with the Secret %s, which no Machine names', async ([name, key], context) => {
    const { site, spec } = await built(context);
    await site.create('Secret', 'prod-kubeconfig', { stringData: { value: 'the keys to the cluster' } });
    spec.vm.bootstrap = { namespace: site.namespace, name, key };
    context.expect([(await byHand(site, spec)).reason, site.vms().length]).toEqual(['NotApplied', 1]);
  });

  test("does not take one namespace's bootstrap data to another's Proxmox", async (context) => {
    const [{ site, spec }, victim] = await Promise.all([built(context), built(context)]);
    spec.vm.bootstrap = victim.spec.vm.bootstrap;
    context.expect([(await byHand(site, spec)).reason, site.vms().length]).toEqual(['NotApplied', 1]);
  });
});

test.concurrent('a machine is still deleted after its ProxmoxCluster was removed by force', async (context) => {
  const { site, spec } = await built(context);
  await byHand(site, spec);
  await site.edit('ProxmoxCluster', 'pve', { metadata: { annotations: { 'cluster.x-k8s.io/paused': '' } } });
  await site.reaches('ProxmoxCluster', 'pve', 'Paused', 'Paused');
  await site.edit('ProxmoxCluster', 'pve', { metadata: { finalizers: null } });
  await site.remove('ProxmoxCluster', 'pve');
  // A connection that the worker has not just seen makes it read the objects again.
  await handleOf(site, 'b').signal('connection', { connection: { ...spec.cluster.connection, tls: {} } });
  await handleOf(site, 'b').signal('delete');
  await handleOf(site, 'b').result();
  context.expect(site.vms().map(({ config }) => config.name)).toEqual(['a']);
});
