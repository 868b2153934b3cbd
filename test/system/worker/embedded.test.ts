import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, test as base } from 'vitest';
import { connect } from '../../../src/operations/session.ts';
import { ServiceFolder } from '../../../src/worker/service/folder.ts';
import { identify, isAlive } from '../../../src/worker/service/processes.ts';
import { createCli } from '../../support/cli.ts';
import { freePort } from '../../support/servers.ts';

function createHome() {
  const cli = createCli();
  const folder = new ServiceFolder(cli.home);
  const notices: string[] = [];
  const options = (env = {}) => ({
    env: { ...cli.env, ...env },
    onNotice: (notice: string) => notices.push(notice),
  });
  /** Connects, does one thing, and leaves. Returns the processes that served it. */
  async function visit(action = ({ client }) => client.workflow.count(), env = {}) {
    const connection = await connect(options(env));
    const [service, server] = [folder.state(), folder.server()];
    try {
      return { service, server, result: await action(connection) };
    } finally {
      await connection.close();
    }
  }
  return { cli, folder, notices, options, visit };
}

const test = base.extend<{ home: ReturnType<typeof createHome> }>({
  // eslint-disable-next-line no-empty-pattern
  async home({}, use) {
    const home = createHome();
    await use(home);
    await home.cli.dispose();
  },
});

const begin = (client, workflowId: string, options = {}) =>
  client.workflow.start('unserved', { workflowId, taskQueue: 'unserved', ...options });
const statusOf = async (client, workflowId: string) =>
  (await client.workflow.getHandle(workflowId).describe()).status.name;

describe.concurrent('the embedded service', () => {
  test('is shared by commands that start at once, and `down` ends all of it', async ({ home, expect }) => {
    const visits = await Promise.all([1, 2, 3].map(() => home.visit(({ uiUrl }) => fetch(uiUrl('machine/a')))));
    const [{ service, server }] = visits;
    expect(visits).toMatchObject(Array(3).fill({ service, server, result: { status: 200 } }));
    expect(readFileSync(home.folder.log, 'utf8').match(/The worker is ready/g)).toHaveLength(1);

    appendFileSync(home.folder.log, Buffer.alloc(6 * 1024 * 1024, '\n'));
    await expect.poll(() => statSync(home.folder.log).size).toBeLessThan(1024 * 1024);
    expect(existsSync(`${home.folder.log}.1`)).toBe(true);

    expect(await home.cli.run(['down'])).toMatchObject({ code: 0, stdout: expect.stringContaining('has stopped') });
    expect([isAlive(service), isAlive(server)]).toEqual([false, false]);
    expect(await connect({ ...home.options(), start: false })).toBeUndefined();
  });

  test('recovers from a kill of either process, with its data and one server', async ({ home, expect }) => {
    const first = await home.visit(({ client }) => begin(client, 'kept'));
    process.kill(first.service.pid, 'SIGKILL');
    await expect.poll(() => isAlive(first.service)).toBe(false);

    const second = await home.visit(async ({ client }) => {
      expect(isAlive(first.server)).toBe(false);
      process.kill(home.folder.server().pid, 'SIGKILL');
      await expect.poll(() => statusOf(client, 'kept')).toBe('RUNNING');
    });

    const orphan = home.folder.server();
    process.kill(second.service.pid, 'SIGKILL');
    await home.cli.run(['down']);
    expect(isAlive(orphan)).toBe(false);
  });

  test('spares a stranger who has a recorded pid, and one who has its port', async ({
    home,
    expect,
    onTestFinished,
  }) => {
    const stranger = spawn('sleep', ['600']);
    const port = await freePort();
    const squatter = createServer().listen(port, '127.0.0.1');
    onTestFinished(() => void (stranger.kill(), squatter.close()));
    await once(squatter, 'listening');
    const before = await home.visit(undefined, { SLIPWAY_PORT: String(port), SLIPWAY_UI_PORT: '0' });
    expect(before.service.address).not.toBe(`127.0.0.1:${port}`);

    const records = ['state.json', 'temporal.json', 'lock/1'].map((name) => join(home.folder.path, name));
    const stale = records.map((path) => ({ ...JSON.parse(readFileSync(path, 'utf8')), pid: stranger.pid }));
    await home.cli.run(['down']);
    records.forEach((path, index) => writeFileSync(path, JSON.stringify(stale[index])));

    expect((await home.cli.run(['down'])).stdout).toContain('is not running');
    await home.visit();
    expect(identify(stranger.pid)).toBeDefined();
  });

  test('leaves when idle, but not during an attempt or a rollout, nor while a pool heals', async ({ home, expect }) => {
    const brief = { SLIPWAY_IDLE_MINUTES: '0.02' };
    /** By the time that a service which starts later has left, this one would have, had it thought itself idle. */
    async function expectToStay() {
      const yardstick = createHome();
      const { service } = await yardstick.visit(undefined, brief);
      await expect.poll(() => isAlive(service)).toBe(false);
      await yardstick.cli.dispose();
      expect(home.folder.state()).toBeDefined();
    }
    const phase = (value: string) => ({ searchAttributes: { SlipwayPhase: [value] } });

    const { service, server } = await home.visit(async ({ client }) => {
      await begin(client, 'attempt/file/default/a');
      await expect.poll(() => client.workflow.count('TaskQueue = "unserved"')).toMatchObject({ count: 1 });
    }, brief);
    await expectToStay();
    await home.visit(async ({ client }) => {
      await begin(client, 'machine/file/default/a', phase('Running'));
      await begin(client, 'pool/file/default/a', phase('Rolling'));
      await expect.poll(() => client.workflow.count('TaskQueue = "unserved"')).toMatchObject({ count: 3 });
      await client.workflow.getHandle('attempt/file/default/a').terminate();
    });
    await expectToStay();
    await home.visit(async ({ client }) => {
      const pool = { taskQueue: 'unserved', ...phase('Ready') };
      await client.workflow.start('pool', { ...pool, workflowId: 'pool/file/default/plain', memo: { heals: false } });
      await client.workflow.start('pool', { ...pool, workflowId: 'pool/file/default/heals', memo: { heals: true } });
      await expect.poll(() => client.workflow.count('TaskQueue = "unserved"')).toMatchObject({ count: 5 });
      await client.workflow.getHandle('pool/file/default/a').terminate();
    });
    await expectToStay();
    await home.visit(({ client }) => client.workflow.getHandle('pool/file/default/heals').terminate());
    await expect.poll(() => [isAlive(service), isAlive(server)]).toEqual([false, false]);
  });

  test('keeps closed workflows for 30 days, also in an older home, and restarts for a new webhook', async ({
    home,
    expect,
  }) => {
    const namespace = 'default';
    const retention = async ({ client }) =>
      Number(
        (await client.workflowService.describeNamespace({ namespace })).config.workflowExecutionRetentionTtl.seconds,
      );
    const first = await home.visit(async (connection) => {
      expect(await retention(connection)).toBe(30 * 86_400);
      const config = { workflowExecutionRetentionTtl: { seconds: 86_400 } };
      await connection.client.workflowService.updateNamespace({ namespace, config });
    });
    const second = await home.visit(retention, { SLIPWAY_WEBHOOK_URL: `http://127.0.0.1:${await freePort()}/hook` });
    expect([second.result, isAlive(first.service)]).toEqual([30 * 86_400, false]);
    expect(home.notices.join()).toContain('was started without this SLIPWAY_WEBHOOK_URL');
  });

  test('of an older build is reported while in use, and replaced afterwards', async ({ home, expect }) => {
    const { service: old } = await home.visit(async () => {
      writeFileSync(join(home.folder.path, 'state.json'), JSON.stringify({ ...home.folder.state(), builtAt: 1 }));
      await home.visit();
    });
    expect([isAlive(old), home.notices.at(-1)]).toEqual([true, expect.stringContaining('Run `slipway down`')]);

    const { service } = await home.visit();
    expect([isAlive(old), home.notices.at(-1)]).toEqual([false, expect.stringContaining('Restarting')]);

    const server = home.folder.server();
    rmSync(home.cli.home, { recursive: true, maxRetries: 5 });
    await expect
      .poll(() => [isAlive(service), isAlive(server)], { message: 'it ends with its home' })
      .toEqual([false, false]);
  });

  test('runs in the foreground with `up`, once, until Ctrl-C', async ({ home, expect }) => {
    const background = await home.visit();
    const up = home.cli.start(['up']);
    await expect.poll(() => up.output.stdout).toContain('Temporal UI: http://127.0.0.1:');
    const { service, server } = await home.visit();
    expect([isAlive(background.service), service.pid]).toEqual([false, up.child.pid]);
    expect(await home.cli.run(['up'])).toMatchObject({ code: 1, stderr: expect.stringContaining(service.ui) });

    up.child.kill('SIGINT');
    expect([(await up.result).code, isAlive(server)]).toEqual([0, false]);
  });

  test('says why it cannot start', async ({ home, expect }) => {
    await expect(home.visit(undefined, { SLIPWAY_IDLE_MINUTES: 'soon' })).rejects.toThrow(
      /^SLIPWAY_IDLE_MINUTES must be a number of minutes/,
    );

    writeFileSync(home.folder.database, 'This is not a database, though it is long enough to be taken for one.');
    await expect(home.visit()).rejects.toThrow(/could not serve .*temporal\.db .*not a database/);

    const lock = join(home.folder.path, 'lock');
    mkdirSync(lock, { recursive: true });
    writeFileSync(join(lock, '9'), JSON.stringify({ pid: process.pid, started: 'then', scope: 'elsewhere' }));
    await expect(home.visit()).rejects.toThrow('runs on another machine or in another container');
  });
});
