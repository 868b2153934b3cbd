// A Temporal server and a worker for a whole test file, and a simulated Proxmox cluster for each test.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Slipway } from '../../src/index.ts';
import type { SimulatorConfigInput, SimulatorOptions } from '../../simulator/proxmox/index.ts';
import { runServer } from '../../src/server/server.ts';
import { Tokens } from '../../src/worker/home/tokens.ts';
import { startWorker } from '../../src/worker/run.ts';
import { schemaFaults } from './pve-schema.ts';
import { SECRET_MARK, Site } from './site.ts';
import { startSimulator } from './simulator.ts';
import { reportStallsOnFailure } from './stalls.ts';
import { startTemporal } from './temporal.ts';
import { hasUpstream } from './upstream.ts';

export type Lab = Awaited<ReturnType<typeof startLab>>;

/** Runs the same tests with `slipway server` as the worker, and the library as its client. */
const throughServer = !!process.env.SLIPWAY_TEST_THROUGH_SERVER;

/** `ready` gives a client's environment. */
function startServer({ env, log }) {
  const stopping = new AbortController();
  const client = {
    SLIPWAY_HOME: join(env.SLIPWAY_HOME, 'client'),
    SLIPWAY_TOKEN: new Tokens(env.SLIPWAY_HOME).create('test', 'test'),
  };
  let done;
  const ready = new Promise((resolve, reject) => {
    const onReady = ({ url, certificate }) =>
      resolve({ ...client, SLIPWAY_SERVER: url, SLIPWAY_SERVER_FINGERPRINT: certificate.fingerprint });
    done = runServer({ env, log, listen: '127.0.0.1:0', signal: stopping.signal, onNotice: log.info, onReady }).catch(
      reject,
    );
  });
  return { ready, stop: () => (stopping.abort(), done) };
}

/** With `worker: false`, the test runs workers of its own on `env`. */
export async function startLab({ worker: withWorker = true, ...options } = {}) {
  const temporal = await startTemporal(options);
  const home = mkdtempSync(join(tmpdir(), 'slipway-lab-'));
  const env = { TEMPORAL_ADDRESS: temporal.address, SLIPWAY_HOME: home };
  /** The worker's log, and all that the operations returned. */
  const output: string[] = [];
  const log = pino({ level: 'debug' }, { write: (line) => output.push(line) });
  const worker = withWorker ? (throughServer ? startServer : startWorker)({ env, log }) : undefined;
  const ready = await worker?.ready;
  const slipway = new Slipway({ env: (throughServer && ready) || env });
  const sites: Site[] = [];

  const lab = {
    temporal,
    env,
    slipway,
    output,
    sites,
    /** A cluster, and a namespace, that no other test uses. */
    async site(config: SimulatorConfigInput = {}, options?: SimulatorOptions) {
      const site = new Site(lab, await startSimulator(config, options), `t${randomBytes(4).toString('hex')}`);
      sites.push(site);
      return site;
    },
    /** The secrets that show in any history, memo, search attribute, log line or result. */
    async leakedSecrets() {
      const text = [await temporal.histories(), ...output].join('\n');
      expect(text).toContain(sites[0].namespace);
      const secrets = [SECRET_MARK, ...sites.map(({ credentials }) => credentials.secret)];
      return secrets.filter((secret) => text.includes(secret));
    },
    async stop() {
      await Promise.all([slipway.close(), worker?.stop()]);
      await Promise.all([temporal.stop(), ...sites.map(({ sim }) => sim.close())]);
      rmSync(home, { recursive: true, force: true });
    },
  };
  return lab;
}

/** A lab that lasts for the file. Its fields are there once the tests run. */
export function labForFile(options = {}) {
  const lab = {} as Lab;
  beforeAll(async () => void Object.assign(lab, await startLab(options)));
  afterAll(() => lab.stop());
  reportStallsOnFailure(() => lab.temporal);
  return lab;
}

/** Call it last in a file: it checks all that the file's tests have caused. */
export function auditLab(lab: Lab) {
  test('no history, log line or result holds a secret', async () => {
    expect(await lab.leakedSecrets()).toEqual([]);
  });

  test.skipIf(!hasUpstream)("every request fits Proxmox's API schema", () => {
    const requests = lab.sites.flatMap(({ sim }) => sim.requests).filter(({ status }) => status !== 401);
    expect(requests).not.toEqual([]);
    expect([...new Set(requests.flatMap(schemaFaults))]).toEqual([]);
  });
}
