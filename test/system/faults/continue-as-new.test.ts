// The server asks for a new run after a few events, so that changes keep arriving just as a run ends.
import { afterAll, describe, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { labForFile } from '../../support/lab.ts';
import { toYaml } from '../../support/manifests.ts';
import { poolOf, several } from '../../support/site.ts';
import { example } from '../../unit/gardener/examples.ts';
import { image, inside, RANCHEROS } from '../../unit/rancher/images.ts';
import { startManagement } from '../cluster-api/management.ts';
import { newSite } from '../cluster-api/site.ts';
import { startRancher } from '../managed-os/rancher.ts';

const SHORT_RUNS = { dynamicConfig: { 'limit.historyCount.suggestContinueAsNew': 30 } };
const lab = labForFile(SHORT_RUNS);
const stops = [];
afterAll(() => Promise.all(stops.map((stop) => stop())));

/** Repeats `change`, which waits for its own effect, until a workflow of this type has continued twice. */
async function throughNewRuns({ client }, type: string, change: (round: number) => Promise<unknown>, expect) {
  const query = `WorkflowType = "${type}" AND ExecutionStatus = "ContinuedAsNew"`;
  const before = (await client.workflow.count(query)).count;
  for (let round = 1; (await client.workflow.count(query)).count < before + 2; round++) {
    expect(round).toBeLessThan(100);
    await change(round);
  }
}

describe('no signal is lost to a new run', () => {
  test('of machine', async ({ expect }) => {
    const site = await lab.site();
    const [{ providerID }] = await site.apply({ a: {} });
    const flip = async (round: number) => {
      const last = round % 2 === 1;
      for (const paused of [last, !last, last, !last, last]) await site.handle('a').signal('pause', paused);
      await eventually(async () => (await site.record('a')).due.paused).toBe(last);
    };
    await throughNewRuns(lab.temporal, 'machine', flip, expect);
    await site.handle('a').signal('pause', false);
    expect(await site.status('a')).toMatchObject({ phase: 'Running', providerID });
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test('of a machine that waits for room while the numbers change', async ({ expect }) => {
    const site = await lab.site({ nodes: [{ name: 'pve1', memoryGiB: 64 }] });
    const guest = (vmid: number, memory: number) =>
      site.sim.addGuest({ vmid, status: 'running', config: { memory: String(memory) } });
    guest(500, 61_000);
    await site.apply({ a: {} }, { wait: 'none' });
    let vmid = 500;
    const query = `WorkflowId = "${site.workflowId('a')}" AND ExecutionStatus = "ContinuedAsNew"`;
    site.sim.onRequest(({ route }) => route === '/cluster/nextid' && guest(++vmid, 100));
    await eventually(async () => (await lab.temporal.client.workflow.count(query)).count).toBeGreaterThan(0);
    await site.sim.removeGuest(500);
    await site.reaches('a', { phase: 'Running' });
    expect(site.requests({ method: 'POST', route: '/nodes/{node}/qemu' })).toHaveLength(1);
  });

  test('of placement', async ({ expect }) => {
    const site = await lab.site();
    const batch = async (round: number) => {
      const machines = await site.apply(several(6, {}, `r${round}-`));
      expect(machines).toMatchObject(Array(6).fill({ phase: 'Running', attempt: 1 }));
    };
    await throughNewRuns(lab.temporal, 'placement', batch, expect);
    expect(site.requests({ method: 'POST', route: '/nodes/{node}/qemu' })).toHaveLength(site.vms().length);
  });

  test('of pool', async ({ expect }) => {
    const site = await lab.site();
    site.extras = poolOf('web', { replicas: 1 });
    await site.apply({});
    const scale = async (round: number) => {
      const replicas = 1 + (round % 2);
      await lab.slipway.scale({ pool: 'web', replicas, namespace: site.namespace });
      expect(site.vms()).toHaveLength(replicas);
    };
    await throughNewRuns(lab.temporal, 'pool', scale, expect);
  });

  test('of gardenerWorker', async ({ expect }) => {
    const { sim, namespace } = await lab.site();
    const { objects, pool, cluster } = example('proxmox', undefined, sim);
    cluster.metadata.name = namespace;
    const resize = async (round: number) => {
      Object.assign(pool, { minimum: 1 + (round % 2), maximum: 2 });
      await lab.slipway.apply({ files: [{ name: 'worker.yaml', text: toYaml(objects) }], namespace });
      expect(sim.state().guests).toHaveLength(pool.minimum);
    };
    await throughNewRuns(lab.temporal, 'gardenerWorker', resize, expect);
  });

  test('of proxmoxCluster or proxmoxMachine', async (context) => {
    const management = await startManagement(lab.temporal, 'v1beta2');
    stops.push(management.stop);
    const site = await newSite(management, context);
    await site.readyCluster();
    await site.createMachine('a');
    await site.machineReaches('a', 'Ready');
    for (const [kind, name] of [
      ['ProxmoxMachine', 'a'],
      ['ProxmoxCluster', 'pve'],
    ]) {
      const flip = async (round: number) => {
        const paused = round % 2 === 1;
        await site.annotate(kind, name, { 'cluster.x-k8s.io/paused': paused ? '' : null });
        await site.reaches(kind, name, paused ? 'Paused' : 'NotPaused', 'Paused');
      };
      await throughNewRuns(lab.temporal, kind.replace('P', 'p'), flip, context.expect);
    }
  });

  test('of managedOSImage', async ({ expect }) => {
    const rancher = await startRancher(SHORT_RUNS);
    stops.push(rancher.stop);
    const os = await rancher.kube.client.create(
      image(RANCHEROS, {}, { namespace: await rancher.kube.createNamespace() }),
    );
    const upgrade = async (round: number) => {
      await rancher.edit(os, { osImage: `rancher/os2:v${round}` });
      await eventually(async () => inside(await rancher.bundleOf(os)).Plan.spec.version).toBe(`v${round}`);
    };
    await throughNewRuns(rancher.temporal, 'managedOSImage', upgrade, expect);
  });
});
