import { chmodSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createCli } from '../../support/cli.ts';

const config = `
nodes: [{ name: pve1 }, { name: pve2 }, { name: pve3 }]
guests: [{ vmid: 100, config: { onboot: 1 } }, { vmid: 101 }]
seconds: { start: 0 }
`;

/** With a TMPDIR of its own, so that it finds no simulator but those that the test starts. */
function commandLine() {
  const cli = createCli();
  const env = { TMPDIR: cli.folder };
  const simulators = [];
  onTestFinished(async () => {
    for (const { child } of simulators) child.kill();
    await Promise.all(simulators.map(({ result }) => result));
    rmSync(cli.folder, { recursive: true });
  });
  return {
    sockets: join(cli.folder, `slipway-sim-${process.getuid()}`),
    host: (...args: string[]) => cli.run(['sim', 'host', ...args], { env }),
    async simulator() {
      const running = cli.start(['sim', 'proxmox', '--config', cli.write('sim.yaml', config)], { env });
      simulators.push(running);
      await expect.poll(() => running.output.stdout).toMatch(/\n$/);
      const access = JSON.parse(running.output.stdout);
      return { ...running, ...access, port: new URL(access.url).port };
    },
  };
}

test('a user takes hosts down, brings one back, and starts and ends maintenance', async () => {
  const { host, simulator, sockets } = commandLine();
  const { endpoints, child, result } = await simulator();
  expect(endpoints).toMatchObject(['pve1', 'pve2', 'pve3'].map((node) => ({ node, fingerprint: expect.any(String) })));

  const { stdout } = await host('pve1', 'down');
  expect(stdout).toMatch(/^pve1 +down +0\/2 /m);
  expect(stdout).not.toContain('quorum');
  expect((await host('pve2', 'down')).stdout).toContain('The cluster has no quorum');
  expect((await host('pve1', 'up')).stdout).not.toContain('quorum');
  expect((await host('pve1', 'maintenance')).stdout).toMatch(/^pve1 +maintenance +1\/2 /m);
  expect((await host('pve1', 'end-maintenance')).stdout).toMatch(/^pve1 +up /m);
  expect(await host('pve9', 'down')).toMatchObject({
    code: 2,
    stderr: 'error: There is no node pve9; the nodes are pve1, pve2, pve3.\n',
  });
  expect(await host('pve1')).toMatchObject({ code: 2, stderr: expect.stringContaining('down, up, maintenance') });

  child.kill();
  expect(await result).toMatchObject({ code: 0, stderr: '' });
  expect(readdirSync(sockets)).toEqual([]);
});

test('it asks which of several simulators is meant, and overlooks one that was killed', async () => {
  const { host, simulator } = commandLine();
  expect(await host()).toMatchObject({ code: 2, stderr: expect.stringContaining('No simulator is running.') });
  const [first, second] = [await simulator(), await simulator()];
  expect((await host('pve1', 'down')).stderr).toContain('Choose one with --port.');
  expect((await host('--port', second.port)).stdout).toContain(second.url);
  second.child.kill('SIGKILL');
  await second.result;
  expect((await host()).stdout).toContain(first.url);
  expect((await host('--port', second.port)).stderr).toContain(`is running on port ${second.port}`);
});

test('a socket folder that others can use is refused, and the API is served all the same', async () => {
  const { host, simulator, sockets } = commandLine();
  mkdirSync(sockets);
  chmodSync(sockets, 0o777);
  const { output } = await simulator();
  await expect.poll(() => output.stderr).toContain('warning: slipway sim host will not reach this simulator');
  expect(await host()).toMatchObject({ code: 2, stderr: expect.stringContaining('only you can use') });
});
