import { pino } from 'pino';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { connect } from '../../../src/operations/session.ts';
import { startOfMachine } from '../../../src/core/machine/record.ts';
import { startWorker } from '../../../src/worker/run.ts';
import { openClient } from '../../../src/temporal/client.ts';
import { createCli } from '../../support/cli.ts';
import { freePort } from '../../support/servers.ts';
import { startTemporal, type TestTemporal } from '../../support/temporal.ts';

const cli = createCli();
let temporal: TestTemporal;
beforeAll(async () => {
  temporal = await startTemporal({ searchAttributes: false });
});
afterAll(() => Promise.all([cli.dispose(), temporal.stop()]));

async function healthPort() {
  const address = `127.0.0.1:${await freePort()}`;
  const get = async (path: string) => {
    const response = await fetch(`http://${address}${path}`);
    return `${response.status} ${await response.text()}`;
  };
  return { address, get };
}

async function pollers({ client }: TestTemporal) {
  const taskQueue = { name: 'slipway-file' };
  const { pollers } = await client.workflowService.describeTaskQueue({ namespace: 'default', taskQueue });
  return pollers.map(({ identity }) => Number.parseInt(identity));
}

describe.concurrent('a remote Temporal service', () => {
  test('is waited for, outlasted when it is down, and left cleanly on SIGTERM', async ({ expect, onTestFinished }) => {
    const [own, health] = await Promise.all([startTemporal({ persistent: true }), healthPort()]);
    onTestFinished(() => own.stop());
    await own.kill();
    const env = { TEMPORAL_ADDRESS: own.address, TEMPORAL_API_KEY: 'hush-hush', TEMPORAL_TLS: 'false' };
    const worker = cli.start(['worker', '--health-address', health.address, '--log-level', 'debug'], { env });
    await expect.poll(() => health.get('/readyz')).toMatch(/^503 Temporal at .* cannot be reached/);
    expect(await health.get('/healthz')).toBe('200 ok\n');

    await own.restart();
    await expect.poll(() => health.get('/readyz')).toBe('200 ok\n');
    await own.kill();
    await expect.poll(() => health.get('/readyz')).toMatch(/^503 Temporal at .* does not answer/);
    await own.restart();
    await expect.poll(() => pollers(own)).toContain(worker.child.pid);

    worker.child.kill('SIGTERM');
    const { code, stdout, stderr } = await worker.result;
    const messages = stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).msg);
    expect([code, stdout]).toEqual([0, '']);
    expect(messages).toContain('The worker has stopped');
    expect(stderr).not.toContain('hush-hush');
  });

  test('may be let go of while a call waits to be repeated', async ({ expect, onTestFinished }) => {
    const own = await startTemporal();
    onTestFinished(() => own.stop());
    const client = await openClient({ address: own.address, namespace: 'default', tls: false, embedded: false });
    await own.kill();
    const counting = client.workflow.count().catch((error) => error.cause);
    // Once this has given up, the first is waiting for its next try.
    await client.withDeadline(Date.now() + 500, () => client.workflow.count()).catch(() => undefined);
    await client.connection.close();
    expect(await counting).toMatchObject({ code: 1 });
  });

  test('need not be there for a worker to stop', async ({ expect }) => {
    const worker = cli.start(['worker'], { env: { TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}` } });
    await expect.poll(() => worker.output.stderr).toContain('Waiting');
    worker.child.kill('SIGTERM');
    expect((await worker.result).code).toBe(0);
  });

  test('gets its search attributes from two workers at once, which then serve metrics', async (context) => {
    const { expect, onTestFinished } = context;
    const health = await healthPort();
    const options = {
      env: { TEMPORAL_ADDRESS: temporal.address, SLIPWAY_HOME: cli.home },
      log: pino({ enabled: false }),
    };
    const workers = [startWorker(options), startWorker({ ...options, healthAddress: health.address })];
    onTestFinished(async () => void (await Promise.all(workers.map((worker) => worker.stop()))));
    await Promise.all(workers.map(({ ready }) => ready));

    const { workflow } = temporal.client;
    for (const source of ['file', 'other']) {
      const status = { ...startOfMachine({ ref: {}, spec: { cluster: { name: 'lab' } } }, 0).status, phase: 'Failed' };
      await workflow.start('machine', {
        ...{ workflowId: `machine/${source}/prod/web`, taskQueue: `slipway-${source}`, startDelay: '1 hour' },
        ...{ searchAttributes: { SlipwayPhase: ['Failed'] }, memo: { status } },
      });
    }
    await expect.poll(async () => (await workflow.count("SlipwayPhase = 'Failed'")).count).toBe(2);

    expect((await health.get('/metrics')).split('\n')).toEqual(
      expect.arrayContaining([
        'slipway_machines{source="file",namespace="prod",phase="Failed"} 1',
        'slipway_machines{source="file",namespace="prod",phase="Running"} 0',
      ]),
    );
  });

  test("is the Deployment's default unless the user names another", async ({ expect }) => {
    for (const env of [
      { SLIPWAY_DEFAULT_TEMPORAL_ADDRESS: temporal.address },
      { SLIPWAY_DEFAULT_TEMPORAL_ADDRESS: '127.0.0.1:1', TEMPORAL_ADDRESS: temporal.address },
    ]) {
      const connection = await connect({ env });
      await connection.close();
      expect(connection.address).toBe(temporal.address);
    }
  });

  test('is linked to only if its UI is known', async ({ expect }) => {
    const links = [undefined, 'https://ui.example/'].map(async (TEMPORAL_UI_URL) => {
      const connection = await connect({ env: { TEMPORAL_ADDRESS: temporal.address, TEMPORAL_UI_URL } });
      await connection.close();
      return connection.uiUrl('machine/file/a/b');
    });
    const link = 'https://ui.example/namespaces/default/workflows/machine%2Ffile%2Fa%2Fb';
    expect(await Promise.all(links)).toEqual([undefined, link]);
  });

  test('that cannot be used gives one sentence with the cause', async ({ expect }) => {
    const closed = `127.0.0.1:${await freePort()}`;
    const attempt = (env) => connect({ env: { TEMPORAL_ADDRESS: temporal.address, ...env } });
    await expect(attempt({ TEMPORAL_ADDRESS: closed })).rejects.toThrow(
      `Temporal at ${closed} cannot be reached (connect ECONNREFUSED ${closed}). Check that it runs`,
    );
    await expect(attempt({ TEMPORAL_NAMESPACE: 'nope' })).rejects.toThrow('has no namespace "nope"');
    await expect(attempt({ TEMPORAL_TLS_SERVER_NAME: 'localhost' })).rejects.toThrow(/cannot be reached.*TEMPORAL_TLS/);
  });

  test.for([
    ['--namespace a', '--namespace has no effect without --controllers'],
    ['--controllers nope', 'there is no controller "nope"'],
    ['--health-address 9440', '--health-address must be HOST:PORT'],
    ['--log-level loud', '--log-level must be one of debug, info, warn, error'],
  ])('is not touched by `worker %s`', async ([flags, message], { expect }) => {
    const result = await cli.run(['worker', ...flags.split(' ')], { env: { TEMPORAL_ADDRESS: temporal.address } });
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});
