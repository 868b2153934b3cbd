// Who gets through the server's door, and who does not.
import * as grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { Client, Connection } from '@temporalio/client';
import { NativeConnection } from '@temporalio/worker';
import { execFile, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { openSocket } from '../../../src/client/connection.ts';
import { connectSides, OPERATIONS_PATH, ownVersion, VERSION_HEADER } from '../../../src/client/protocol.ts';
import { LIMITS } from '../../../src/server/guard.ts';
import { SIGN_IN_PATH } from '../../../src/server/sign-in.ts';
import { API_PATHS } from '../../../src/server/temporal-api.ts';
import { METRICS_PATH } from '../../../src/server/web.ts';
import { AUTOSCALER_PROTOCOL } from '../../../src/worker/process/build.ts';
import { findProgram } from '../../../src/worker/service/programs.ts';
import { createCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { IMAGE_URL, labManifest, vmNamed } from '../../support/manifests.ts';
import { simulatorForTest } from '../../support/simulator.ts';
import { startTeam, type Team } from '../../support/team.ts';

const BROWSER = spawnSync('/bin/sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).stdout.trim();
const WORKFLOWS = '/api/v1/namespaces/default/workflows';
const UPGRADE = {
  ...{ connection: 'upgrade', upgrade: 'websocket', [VERSION_HEADER]: ownVersion() },
  ...{ 'sec-websocket-version': '13', 'sec-websocket-key': 'AAAAAAAAAAAAAAAAAAAAAA==' },
};

const AUTOSCALER_PATHS = Object.values(loadSync(AUTOSCALER_PROTOCOL))
  .flatMap((definition) => Object.values(definition))
  .flatMap((method) => method?.path ?? []);

let team: Team;
let alice;
beforeAll(async () => {
  team = await startTeam();
  alice = await team.client('alice');
});
afterAll(() => team.stop());

const bearer = (token?: string) => (token ? { authorization: `Bearer ${token}` } : {});
const revoke = (name: string) => team.host.run(['token', 'revoke', name]);

/** Sends each path an empty message, and gives its status. */
function grpcCaller() {
  const client = new grpc.Client(team.address, grpc.credentials.createSsl(team.ca), {
    ...{ 'grpc.ssl_target_name_override': 'slipway', 'grpc.enable_http_proxy': 0 },
  });
  onTestFinished(() => client.close());
  const same = (bytes) => bytes;
  return (path: string, token?: string, message = Buffer.alloc(0)) =>
    new Promise<string>((resolve) => {
      const metadata = grpc.Metadata.fromHttp2Headers(bearer(token));
      client.makeUnaryRequest(path, same, same, message, metadata, (error) => resolve(grpc.status[error?.code ?? 0]));
    });
}

const tls = () => ({ serverRootCACertificate: team.ca, serverNameOverride: 'slipway' });

async function sdkWith(apiKey: string) {
  const connection = await Connection.connect({ address: team.address, apiKey, tls: tls() });
  onTestFinished(() => connection.close());
  return new Client({ connection });
}

async function signIn(token: string, next = '/') {
  const body = new URLSearchParams({ token, next }).toString();
  const { status, headers } = await team.fetch(SIGN_IN_PATH, { method: 'POST', body });
  return { status, location: headers.location, cookie: headers['set-cookie']?.[0].split(';')[0] };
}

test('every route refuses a request with no token, a wrong one and a revoked one', async () => {
  const revoked = await team.createToken('gone');
  const { cookie: revokedCookie } = await signIn(revoked);
  expect((await team.fetch(WORKFLOWS, { headers: { cookie: revokedCookie } })).status).toBe(200);
  await revoke('gone');
  const page = await team.fetch('/', { headers: bearer(alice.token) });
  const asset = /"\.?(\/_app\/[^"]+\.js)"/.exec(page.body)[1];
  const paths = ['/', asset, METRICS_PATH, WORKFLOWS, '/api/v1/settings', OPERATIONS_PATH, SIGN_IN_PATH, '/healthz'];
  const routes = [
    ...paths.map((path) => ({ path, method: 'GET', headers: {} })),
    ...['POST', 'PUT', 'DELETE', 'OPTIONS'].map((method) => ({ path: `${WORKFLOWS}/planted`, method, headers: {} })),
    ...[OPERATIONS_PATH, '/'].map((path) => ({ path, method: 'GET', headers: UPGRADE })),
  ];
  expect(API_PATHS.length).toBeGreaterThan(100);
  const call = grpcCaller();
  // The limit on strangers refuses too, and would hide a route that lacks its check.
  const pastLimit = async (ask, limited) => {
    let answer;
    await eventually(async () => (answer = await ask()) === limited).toBe(false);
    return answer;
  };

  for (const token of [undefined, `slipway_${'0'.repeat(64)}`, revoked]) {
    for (const { path, method, headers } of routes) {
      const cookie = token && (token === revoked ? revokedCookie : revokedCookie.replace(/=.*/, `=${token}`));
      for (const credentials of [bearer(token), cookie ? { cookie } : {}]) {
        const ask = async () => (await team.fetch(path, { method, headers: { ...headers, ...credentials } })).status;
        expect(await pastLimit(ask, 429), `${method} ${path}`).toBe(401);
      }
    }
    expect(await pastLimit(async () => (await signIn(token ?? '')).status, 429)).toBe(401);
    for (const path of [...API_PATHS, ...AUTOSCALER_PATHS])
      expect(await pastLimit(() => call(path, token), 'RESOURCE_EXHAUSTED'), path).toBe('UNAUTHENTICATED');
  }

  for (const path of ['/', asset, METRICS_PATH, WORKFLOWS])
    expect((await team.fetch(path, { headers: bearer(alice.token) })).status, path).toBe(200);
  expect((await team.fetch(OPERATIONS_PATH, { headers: { ...UPGRADE, ...bearer(alice.token) } })).status).toBe(101);
  expect(await call(AUTOSCALER_PATHS[0], alice.token)).toBe('UNAUTHENTICATED');
  const longPage = `/render?content=${'a'.repeat(50_000)}`;
  expect((await team.fetch(longPage, { headers: bearer(alice.token) })).status).toBe(200);
  expect(await call('/grpc.health.v1.Health/Check', alice.token)).toBe('OK');
  expect(await call('/temporal.server.api.adminservice.v1.AdminService/DescribeCluster', alice.token)).toBe(
    'UNIMPLEMENTED',
  );
});

test('a revocation ends a watch, a long poll and a connection that are open', async () => {
  const bob = await team.client('bob');
  const sdk = await sdkWith(bob.token);
  const queue = { namespace: 'default', taskQueue: { name: 'idle' }, taskQueueType: 2 };
  const watch = bob.start(['get', 'machines', '--watch']);
  const poll = sdk
    .withDeadline(Date.now() + 70_000, () => sdk.workflowService.pollActivityTaskQueue({ ...queue, identity: 'test' }))
    .catch(String);
  await eventually(() => watch.output.stderr).toContain('There are no machines');
  await eventually(async () => (await sdk.workflowService.describeTaskQueue(queue)).pollers).toHaveLength(1);

  expect((await alice.run(['token', 'revoke', 'bob'])).code).toBe(0);
  await expect(sdk.workflowService.describeTaskQueue(queue)).rejects.toThrow('UNAUTHENTICATED');
  expect(await poll).toContain('UNAUTHENTICATED');
  expect(await watch.result).toMatchObject({ code: 1, stderr: expect.stringContaining('has revoked this token') });
  expect((await bob.run(['get', 'machines'])).stderr).toContain('does not know this token');
});

test('a connection that was opened before a revocation, and ignores its end, is served no more', async () => {
  const token = await team.createToken('leaver');
  const socket = await openSocket({ url: team.url, token, fingerprint: team.fingerprint });
  socket.pause();
  await revoke('leaver');
  const server = connectSides(socket, {}, () => undefined);
  await server.run.asEvent('createToken', { name: 'backdoor' }, []);
  socket.resume();
  await once(socket, 'close');
  expect((await alice.run(['token', 'list'])).stdout).not.toContain('backdoor');
});

test("the `temporal` program and the SDKs take the token as their API key, and a history names the token's owner", async () => {
  const program = await findProgram('temporal', { env: process.env });
  const env = {
    HOME: alice.folder,
    TEMPORAL_ADDRESS: team.address,
    TEMPORAL_API_KEY: alice.token,
    TEMPORAL_TLS_SERVER_CA_CERT_DATA: String(team.ca),
  };
  const start = ['workflow', 'start', '--type', 'nothing', '--task-queue', 'none', '--workflow-id', 'mine'];
  await promisify(execFile)(program, [...start, '--identity', 'mallory'], { env });
  const handle = (await sdkWith(alice.token)).workflow.getHandle('mine');
  await handle.signal('hello', 'data');
  await handle.terminate('done');

  const { events } = await handle.fetchHistory();
  const attributes = events.flatMap((event) => Object.values(event).filter((value) => value?.identity));
  expect(attributes.map(({ identity }) => identity)).toEqual(Array(3).fill('alice via api'));
  expect(String(attributes[1].input.payloads[0].data)).toBe('"data"');
  expect(JSON.parse(attributes[1].header.fields['slipway-asked-by'].data)).toEqual({ by: 'alice', via: 'api' });
  const native = await NativeConnection.connect({ address: team.address, apiKey: alice.token, tls: tls() });
  await native.close();
});

test("requests have limits of size and of rate, and strangers do not use up a token's share", async () => {
  const call = grpcCaller();
  const large = Buffer.alloc(5 * 2 ** 20);
  expect(await call(API_PATHS[0], alice.token, large)).toBe('RESOURCE_EXHAUSTED');
  const headers = { ...bearer(alice.token), 'content-length': large.length };
  expect((await team.fetch(`${WORKFLOWS}/large`, { method: 'POST', headers })).status).toBe(413);
  expect((await team.fetch(SIGN_IN_PATH, { method: 'POST', headers })).status).toBe(413);

  const health = '/grpc.health.v1.Health/Check';
  const burst = (token, length) => Promise.all(Array.from({ length }, () => call(health, token)));
  await eventually(() => burst('wrong', LIMITS.stranger)).toContain('RESOURCE_EXHAUSTED');
  expect(await call(health, alice.token)).toBe('OK');
});

test('a page of another site cannot use a sign-in, and a sign-in leads to no other site', async () => {
  const { cookie, location } = await signIn(alice.token, '//evil.example/');
  expect(location).toBe('/');
  expect(cookie).not.toContain(alice.token);
  for (const from of [{ origin: 'https://127.0.0.1:8006' }, { 'sec-fetch-site': 'same-site' }])
    expect((await team.fetch(WORKFLOWS, { headers: { cookie, ...from } })).status).toBe(403);
  expect((await team.fetch(OPERATIONS_PATH, { headers: { ...UPGRADE, cookie } })).status).not.toBe(101);
  await team.fetch('/slipway/sign-out', { headers: { cookie } });
  expect((await team.fetch(WORKFLOWS, { headers: { cookie } })).status).not.toBe(200);
});

test('a client of another version is told so', async () => {
  const headers = { ...UPGRADE, ...bearer(alice.token), [VERSION_HEADER]: '0.9.0' };
  expect(await team.fetch(OPERATIONS_PATH, { headers })).toMatchObject({
    status: 409,
    body: expect.stringContaining(`The server is Slipway ${ownVersion()}, and this client is 0.9.0.`),
  });
});

test('login checks the certificate before it sends the token, and logout forgets it', async () => {
  const cli = createCli();
  onTestFinished(() => cli.dispose());
  const login = (...flags) => cli.run(['login', team.url, ...flags], { input: `${alice.token}\r\n` });
  expect(await login()).toMatchObject({ code: 2, stderr: expect.stringContaining(team.fingerprint) });
  expect((await login('--fingerprint', 'ab'.repeat(32))).stderr).toContain('The token was not sent');
  expect((await cli.run(['login', alice.token])).stderr).toBe(
    "error: The URL is a token. Give the server's URL there.\n",
  );
  expect(existsSync(cli.home)).toBe(false);

  expect((await login('--fingerprint', team.fingerprint.toLowerCase())).stdout).toContain('as alice');
  expect((await cli.run(['token', 'list'])).stdout).toContain('alice');
  expect(statSync(join(cli.home, 'login.json')).mode & 0o777).toBe(0o600);
  const elsewhere = await cli.run(['get', 'machines'], { env: { SLIPWAY_SERVER: 'https://127.0.0.1:1' } });
  expect(elsewhere.stderr).toContain('There is no token for https://127.0.0.1:1');
  await cli.run(['logout']);
  const withOnlyAToken = await cli.run(['get', 'machines'], { env: { SLIPWAY_TOKEN: alice.token } });
  expect(withOnlyAToken).toMatchObject({ code: 2, stderr: expect.stringContaining('names no server') });
  expect(readdirSync(cli.home)).toEqual(['server.pem']);
});

test.skipIf(!BROWSER)('a browser signs in, and starts, watches and retries a machine', async () => {
  const simulator = await simulatorForTest();
  await alice.slipway.apply({ files: [{ name: 'lab.yaml', text: labManifest(simulator, {}) }] });
  simulator.inject({
    match: { method: 'POST', when: ({ path }) => path.endsWith('/status/start') },
    fault: { kind: 'taskFails', message: 'start failed: QEMU exited with code 1' },
  });
  const args = ['--host-resolver-rules=MAP * ~NOTFOUND,EXCLUDE 127.0.0.1', '--no-proxy-server'];
  const browser = await chromium.launch({ executablePath: BROWSER, args });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  page.setDefaultTimeout(60_000);
  const list = `${team.url}/namespaces/default/workflows`;

  await page.goto(`${list}/start-workflow?workflowId=first&taskQueue=slipway-file&workflowType=provision`);
  await page.getByLabel('Token').fill(await team.createToken('carol'));
  await page.getByRole('button', { name: 'Sign in' }).click();
  await page
    .locator('.cm-content')
    .first()
    .fill(JSON.stringify({ name: 'web-1', spec: { image: { url: IMAGE_URL } } }));
  // The editor lays its text out anew when it loses the focus, and the button moves.
  await page.locator('.cm-content').first().blur();
  await page.getByTestId('start-workflow-button').click();
  await eventually(async () => (await alice.slipway.get('machines'))[0]?.phase).toBe('Failed');

  await page.goto(`${list}/${encodeURIComponent('machine/file/default/web-1')}`);
  await page.getByRole('tab', { name: 'User Metadata' }).click();
  const frames = () => Promise.all(page.frames().map((frame) => frame.innerText('body').catch(String)));
  await eventually(async () => (await frames()).slice(1).join()).toContain('QEMU exited with code 1');
  await page.getByRole('button', { name: 'More Actions' }).click();
  await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
  const dialog = page.getByRole('dialog', { name: 'Send a Signal' });
  await dialog.getByTestId('signal-select-button').click();
  await dialog.getByRole('option', { name: /^retry/ }).click();
  await dialog.getByRole('button', { name: 'Submit' }).click();
  await eventually(() => vmNamed(simulator, 'web-1').status).toBe('running');
  await eventually(async () => (await alice.run(['events', 'web-1'])).stdout).toMatch(/carol.*retry|retry.*carol/i);
});

test("no token is in the server's home, its log or anything that was printed", () => {
  const files = readdirSync(team.host.home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const kept = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'));
  const text = [...kept, team.server.output.stderr, ...alice.transcript].join('\n');
  expect(text).toContain('alice');
  expect(team.tokens.filter((token) => text.includes(token))).toEqual([]);
});
