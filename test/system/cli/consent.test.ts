// What the command line shows and asks before a pool loses a VM.
import { afterAll, expect, test } from 'vitest';
import { createCli } from '../../support/cli.ts';
import { onImage, WITH_DATA } from '../../support/pools.ts';
import { simulatorForTest } from '../../support/simulator.ts';
import { poolOf, ROUTES, Site } from '../../support/site.ts';

const cli = createCli();
afterAll(() => cli.dispose());

test('apply and scale list each VM with its disks, and with no terminal go ahead only on --yes', async () => {
  const site = new Site(undefined, await simulatorForTest(), 'default');
  async function run(line: string, code: number, spec = {}) {
    site.extras = poolOf('web', { replicas: 2, spec: { ...WITH_DATA, ...spec } });
    const result = await cli.run(line.split(' '), { input: site.manifest({}) });
    expect(result.code, `${line}\n${result.stderr}`).toBe(code);
    return result.stderr;
  }
  await run('apply -f -', 0);
  const [{ vmid, node, config }] = site.vms();
  const row = new RegExp(`${config.name} +${node} +${vmid} +scsi0 +10G +local-lvm.*\n +scsi1 +100G +local-lvm`);

  const rollout = await run('apply -f -', 2, onImage('next'));
  expect(rollout).toMatch(row);
  expect(rollout).toMatch(/destroys 2 VMs of cluster lab.*spec\.image\.url.*Add --yes to apply/s);
  expect(await run('scale web --replicas 0', 2)).toMatch(row);
  const protection = { options: { protection: true } };
  await run('apply -f -', 0, protection);
  expect(await run('scale web --replicas 0 --yes', 1)).toContain('--unprotect');
  expect(site.requests(ROUTES.stop)).toEqual([]);

  expect(await run('scale web --replicas 0 --yes --unprotect', 0)).toMatch(row);
  expect(site.leftovers()).toEqual([]);
});
