// A KubernetesCluster of one server, whose guests fail and whose home is lost. Each test goes on from the one before.
import { WorkflowNotFoundError } from '@temporalio/client';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import {
  CONFIG_MAPS,
  hasManyLoopbacks,
  inOrder,
  namesOf,
  NEW,
  servers,
  startProd,
  workers,
  type Prod,
} from './prod.ts';

describe.runIf(hasManyLoopbacks && !process.env.SLIPWAY_QUICK_TESTS)('a cluster of one server', () => {
  const [lab, newLab] = [labForFile(), labForFile()];
  let prod: Prod, folder: string;

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'slipway-backups-'));
    prod = await startProd(lab, { servers: 1, workers: 0 });
  });
  inOrder(() => prod);
  afterAll(async () => {
    await prod.guests.stop();
    rmSync(folder, { recursive: true });
  });

  test("a founder that fails quotes its guest's error", async () => {
    const error = `The API's address ${prod.spec.network.api} is in use by the device 02:00:00:00:00:01.`;
    prod.guests.failureOf = ({ seed }) => (seed.action === 'found' ? error : undefined);
    expect(await prod.apply()).toMatchObject({ phase: 'Halted', message: expect.stringContaining(error) });
  });

  test('`retry` builds another founder once that one is gone, and it takes pods', async () => {
    prod.guests.failureOf = () => undefined;
    expect(await prod.site.retry('kubernetes/prod')).toMatchObject([{ phase: 'Ready' }]);
    expect(prod.events(/^prod.* (started|stopped|founded)$/)).toEqual([
      ...['prod-cp-1 started', 'prod-cp-1 stopped', 'prod-cp-2 started', 'prod-cp-2 founded'],
    ]);
    await prod.expectCluster(servers(2), []);
    expect(await serverTaints()).not.toContain('node-role.kubernetes.io/control-plane');
  });

  test("a worker that cannot join quotes its guest's error, without the token", async () => {
    prod.guests.failureOf = ({ seed }) =>
      `Running kubeadm join failed: ${seed.discovery.users[0].user.token} is invalid`;
    prod.spec.pools[0].replicas = 1;
    await prod.apply({ wait: 'none' });
    await prod.reaches({ message: expect.stringContaining('Running kubeadm join failed: TOKEN is invalid') });
  });

  test('`retry` builds a worker that joins, and the server no longer takes pods', async () => {
    prod.guests.failureOf = () => undefined;
    expect(await prod.site.retry('kubernetes/prod')).toMatchObject([{ phase: 'Ready' }]);
    await prod.expectCluster(servers(2), workers(2));
    expect(await serverTaints()).toContain('node-role.kubernetes.io/control-plane');
  });

  test('a worker that hangs is replaced', async () => {
    prod.spec.pools[0].healAfter = '2s';
    await prod.apply();
    await prod.guests.hang('prod-general-2');
    await eventually(prod.vmNames).toContain('prod-general-3');
    prod.spec.pools[0].healAfter = '10m';
    await prod.apply();
    await prod.expectCluster(servers(2), workers(3));
  });

  test('a new home makes no keys for it, and builds nothing', async () => {
    await prod.kube('POST', CONFIG_MAPS, { metadata: { name: 'kept' } });
    await prod.site.run('backup', { name: 'prod', output: join(folder, 'prod.tar.gz') });
    // The old home's workflows would go on tending the cluster.
    const { workflow } = lab.temporal.client;
    for await (const { workflowId } of workflow.list({ query: 'ExecutionStatus = "Running"' }))
      await workflow
        .getHandle(workflowId)
        .terminate()
        .catch((error) => expect(error).toBeInstanceOf(WorkflowNotFoundError));

    const [{ namespace }, before] = [prod.site, prod.vms()];
    const applied = newLab.slipway.apply({ namespace, files: prod.site.filesOf({}), adopt: true });
    await expect(applied).rejects.toThrow(/this home lacks its keys.*--keys-only/s);
    await expect(newLab.slipway.kubeconfig({ namespace, name: 'prod' })).rejects.toThrow('This home has no keys');
    expect(prod.vms()).toEqual(before);
  });

  test('a home that has not taken it over deletes nothing of it', async () => {
    const [{ namespace }, from] = [prod.site, prod.site.sim.requests.length];
    await newLab.slipway.restore({ namespace, name: 'prod', from: join(folder, 'prod.tar.gz'), keysOnly: true });
    const applied = await newLab.slipway.apply({ namespace, files: prod.site.filesOf({}) });
    expect(applied).toMatchObject([{ item: { reason: 'AlreadyExists' } }]);
    await newLab.slipway.delete({ namespace, names: ['kubernetes/prod'] });
    expect(prod.site.sim.requests.slice(from).filter(({ method }) => method === 'DELETE')).toEqual([]);
  });

  test("with a backup's keys, the new home takes the cluster over as it is", async () => {
    const [{ namespace }, from] = [prod.site, prod.guests.events.length];
    await newLab.slipway.restore({ namespace, name: 'prod', from: join(folder, 'prod.tar.gz'), keysOnly: true });
    const applied = await newLab.slipway.apply({ namespace, files: prod.site.filesOf({}), adopt: true });
    expect(applied).toMatchObject([{ state: 'done', item: { phase: 'Ready' } }]);
    await prod.expectCluster(servers(2), workers(3));
    expect(prod.events(/./, from)).toEqual([]);
    expect(namesOf(await prod.list(CONFIG_MAPS))).toEqual(['kept']);
  });

  test('the new home upgrades it, and its only server hands over to the next', async () => {
    const [{ namespace }, from] = [prod.site, prod.guests.events.length];
    prod.spec.version = NEW;
    const applied = await newLab.slipway.apply({ namespace, files: prod.site.filesOf({}) });
    expect(applied).toMatchObject([{ state: 'done', item: { running: { servers: [NEW], workers: [NEW] } } }]);
    expect(prod.events(/(votes|left etcd|founded)$/, from)).toEqual(['prod-cp-3 votes', 'prod-cp-2 left etcd']);
    await prod.expectCluster(servers(3), workers(4));
    expect(namesOf(await prod.list(CONFIG_MAPS))).toEqual(['kept']);
  });

  test('no history or output holds a key or a join token', async () => {
    const text = [
      await lab.temporal.histories(),
      await newLab.temporal.histories(),
      ...lab.output,
      ...newLab.output,
    ].join('\n');
    expect(prod.secrets().length).toBeGreaterThan(8);
    expect(prod.secrets().filter((secret) => text.includes(secret))).toEqual([]);
  });

  auditLab(lab);

  async function serverTaints() {
    const { taints = [] } = (await prod.kube('GET', '/api/v1/nodes/prod-cp-2')).spec;
    return taints.map(({ key }) => key);
  }
});
