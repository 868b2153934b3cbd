// A KubernetesCluster of three servers that loses hosts. Each test goes on from the one before.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { hasManyLoopbacks, inOrder, servers, startProd, type Prod } from './prod.ts';

describe.runIf(hasManyLoopbacks && !process.env.SLIPWAY_QUICK_TESTS)('a cluster that loses hosts', () => {
  const lab = labForFile();
  let prod: Prod, remaining: string[];

  /** Slipway reaches Proxmox through the first host. */
  const mayBeLost = () => prod.vms().filter(({ node }) => node !== 'pve1');

  beforeAll(async () => {
    prod = await startProd(lab, { servers: 3, workers: 0 });
    prod.spec.controlPlane.healAfter = '10s';
    prod.spec.backups = { every: '5s', keep: 2 };
    expect(await prod.apply()).toMatchObject({ phase: 'Ready' });
  });
  inOrder(() => prod);
  afterAll(() => prod.guests.stop());

  test('backups are taken on schedule, and the oldest go', async () => {
    const names = async () => (await prod.backups()).map(({ name }) => name);
    await eventually(names).toHaveLength(2);
    const [, oldest] = await names();
    await eventually(async () => (await names()).includes(oldest)).toBe(false);
    await eventually(names).toHaveLength(2);
  });

  test('the server of a lost host leaves etcd and is replaced, and its VM goes when the host is back', async () => {
    const [{ node, config }] = mayBeLost();
    const from = prod.guests.events.length;
    await prod.site.sim.crashNode(node);
    await eventually(() => prod.events(/(left etcd|votes)$/, from)).toEqual([
      `${config.name} left etcd`,
      'prod-cp-4 votes',
    ]);
    prod.site.sim.bootNode(node);
    remaining = servers(1, 2, 3, 4).filter((name) => name !== config.name);
    await eventually(() => prod.vmNames().sort()).toEqual(remaining);
    await prod.reaches({ phase: 'Ready' });
    // Its kubelet may have registered again before its VM went. That Node goes once it is not Ready.
    await eventually(() => prod.expectCluster(remaining, [])).toBeUndefined();
  });

  test('with two hosts lost nothing is replaced, and the same servers go on when they are back', async () => {
    const hosts = mayBeLost()
      .slice(0, 2)
      .map(({ node }) => node);
    const from = prod.guests.events.length;
    await Promise.all(hosts.map((host) => prod.site.sim.crashNode(host)));
    await prod.reaches({ reason: 'NoMajority', message: expect.stringContaining('slipway restore prod') });
    // The outage must outlast `healAfter`, or it would prove nothing.
    await sleep(15_000);
    for (const host of hosts) prod.site.sim.bootNode(host);
    await prod.reaches({ phase: 'Ready' });
    await prod.expectCluster(remaining, []);
    expect(prod.events(/(left etcd|votes|founded)$/, from)).toEqual([]);
  });

  auditLab(lab);
});
