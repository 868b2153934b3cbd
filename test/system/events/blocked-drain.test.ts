// It takes the two minutes for which a blocked drain is no news.
import { expect, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { kubeForFile } from '../../support/kube.ts';
import { labForFile } from '../../support/lab.ts';
import { SLOW_TO_STOP, Workload } from '../../support/workload.ts';

const [lab, kube] = [labForFile(), kubeForFile()];

test('a drain that stays blocked needs a person', async ({ onTestFinished }) => {
  const cluster = await Workload.start(lab, kube, {});
  onTestFinished(() => cluster.stop());
  const { site } = cluster;
  await cluster.apply({ web: { replicas: 1 } });
  const [{ config }] = site.vms();
  await kube.client.create({
    ...{ apiVersion: 'v1', kind: 'Pod', metadata: { namespace: site.namespace, name: 'db', ...SLOW_TO_STOP } },
    spec: { nodeName: config.name, containers: [{ name: 'c', image: 'c' }] },
  });
  const urgent = async () => (await site.run('events', {})).filter(({ needsPerson }) => needsPerson);

  await site.run('replace', { names: [config.name], wait: 'none' });
  await cluster.reaches('web', { reason: 'DrainBlocked' });
  expect(await urgent()).toEqual([]);
  await eventually(urgent).toMatchObject([
    { name: 'web', event: 'Blocked', reason: 'DrainBlocked', message: expect.stringContaining('/db') },
  ]);
});
