// A maintenance through the command line, whose processes are killed on the way.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ServiceFolder } from '../../../src/worker/service/folder.ts';
import { createCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { labManifest } from '../../support/manifests.ts';
import { simulatorForTest } from '../../support/simulator.ts';

test('it survives kills of the command line and of the service, and runs one command and one reboot at a time', async () => {
  const sim = await simulatorForTest({ seconds: { reboot: 3600 } });
  const cli = createCli();
  onTestFinished(() => cli.dispose());
  const input = labManifest(sim, { web: {}, pinned: { node: 'pve2' } });
  expect(await cli.run(['apply', '-f', '-'], { input })).toMatchObject({ code: 0 });
  const layout = () => sim.state().guests.map(({ node, status }) => `${node} ${status}`);
  const before = layout();
  const log = join(cli.folder, 'log');
  const lines = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
  const run = 'echo begin $SLIPWAY_HOST >> log; until test -e go; do sleep 0.1; done; echo end >> log';
  const maintain = ['maintain', 'pve2', '--run', run, '--reboot'];

  expect(await cli.run(maintain)).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
  const first = cli.start([...maintain, '--yes']);
  await eventually(lines).toEqual(['begin pve2']);
  expect(first.output.stderr).toMatch(/pinned +\d+ +shut down, and start again +NoRoom: spec.node/);
  first.child.kill('SIGKILL');
  const [, pve2] = await cli.get('hosts');
  expect(pve2).toMatchObject({ cordoned: true, maintenance: { reason: 'WaitingForCommand' } });

  const second = cli.start(['retry', 'maintenance/lab']);
  await eventually(() => second.output.stderr).toContain('WaitingForCommand');
  cli.write('go', '');
  await eventually(() => sim.state().hosts[1].online).toBe(false);
  process.kill(new ServiceFolder(cli.home).state().pid, 'SIGKILL');
  sim.bootNode('pve2');

  expect(await second.result).toMatchObject({ code: 0, stdout: 'pve2  maintained\n' });
  expect(lines()).toEqual(['begin pve2', 'end', 'begin pve2', 'end']);
  const reboots = sim.requests.filter(({ method, route }) => method === 'POST' && route === '/nodes/{node}/status');
  expect([layout(), reboots.length]).toEqual([before, 1]);
  expect(await cli.run(['retry', 'maintenance/lab'])).toMatchObject({ code: 2 });
});
