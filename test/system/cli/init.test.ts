import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { createCli } from '../../support/cli.ts';
import { vmNamed } from '../../support/manifests.ts';
import { aclsAfter, shellLinesOf } from '../../support/pveum.ts';
import { simulatorForTest } from '../../support/simulator.ts';

const KEY = 'ssh-ed25519 AAAAC3Nza me: #laptop';

async function setUp(config = {}) {
  const cli = createCli();
  onTestFinished(() => cli.dispose());
  const simulator = await simulatorForTest(config);
  const flags = ['--url', new URL(simulator.url).host, '--token-id', simulator.tokenId];
  const init = (more: string[], secret = simulator.secret) =>
    cli.run(['init', ...flags, ...more], { env: { PROXMOX_SECRET: secret } });
  return { cli, simulator, init, written: join(cli.folder, 'slipway.yaml') };
}

test('it writes a manifest that builds a machine, with no secret in it, and then replaces nothing', async () => {
  const { cli, simulator, init, written } = await setUp({
    nodes: [{ name: 'alpha', bridges: ['lan'] }],
    storages: [
      { name: 'no', type: 'nfs', content: ['iso', 'import'] },
      { name: 'small', type: 'lvmthin', sizeGiB: 50 },
      { name: 'tank', type: 'zfspool' },
    ],
  });
  const pin = ['--fingerprint', simulator.fingerprint.toLowerCase()];

  expect(await init([...pin, '--ssh-key', cli.write('id.pub', `${KEY}\r\n`)])).toMatchObject({ code: 0 });
  const manifest = readFileSync(written, 'utf8');
  expect(manifest).toContain('storage: tank # For its disk. There is also: small.');
  expect(await cli.run(['apply', '-f', 'slipway.yaml'])).toMatchObject({ code: 0 });
  const { config } = vmNamed(simulator, 'lab-1');
  expect(config).toMatchObject({ net0: expect.stringContaining('bridge=lan'), scsi0: expect.stringMatching(/^tank:/) });
  const seed = simulator.state().volumes.find(({ content }) => content === 'iso')!;
  expect(simulator.readVolume(seed.volid).includes(KEY)).toBe(true);

  expect(await init(pin)).toMatchObject({ code: 2, stderr: expect.stringContaining('slipway.yaml exists') });
  expect(await init([...pin, '-o', 'second.yaml'], 'other')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('holds another token'),
  });
  expect(readFileSync(written, 'utf8')).toBe(manifest);
  expect([manifest, ...cli.transcript].join('')).not.toContain(simulator.secret);
});

test("it writes every host as an endpoint, with the cluster's authority, and a machine that starts with its host", async () => {
  const nodes = [{ name: 'pve1' }, { name: 'pve2', managementInterface: 'eno2' }, { name: 'pve3', online: false }];
  const acl = aclsAfter(shellLinesOf(readFileSync('docs/proxmox.md', 'utf8'), /# Proxmox VE 8/))['slipway@pve!cli'];
  const { cli, simulator, written } = await setUp({ nodes });
  const { tokenId, secret } = simulator.addToken({ id: 'admin@pve!least', acl });
  const flags = ['--url', simulator.url, '--token-id', tokenId, '--fingerprint', simulator.fingerprint];

  const { stderr } = await cli.run(['init', ...flags], { env: { PROXMOX_SECRET: secret } });
  const [cluster, machine] = parseAllDocuments(readFileSync(written, 'utf8')).map((document) => document.toJS());
  const { url } = simulator.endpoint('pve2');
  expect(cluster.spec.serverRef).toMatchObject({
    fallbackEndpoints: [url],
    tls: { ca: simulator.ca },
  });
  expect([machine.spec.options, stderr]).toEqual([
    { onBoot: true },
    expect.stringContaining('pve3 could not be reached'),
  ]);
});

test('with no fingerprint, a wrong one or a private key, it sends nothing and writes nothing', async () => {
  const { cli, simulator, init, written } = await setUp();
  const showsFingerprint = { code: 2, stderr: expect.stringContaining(simulator.fingerprint) };
  const privateKey = cli.write('id', '-----BEGIN OPENSSH PRIVATE KEY-----\nb3Blbg==\n');

  expect(await init([])).toMatchObject(showsFingerprint);
  expect(await init(['--fingerprint', simulator.endpoint('pve2').fingerprint])).toMatchObject(showsFingerprint);
  expect(await init(['--fingerprint', simulator.fingerprint, '--ssh-key', privateKey])).toMatchObject({ code: 2 });

  expect(simulator.requests).toEqual([]);
  expect([written, cli.home].filter(existsSync)).toEqual([]);
});

test('a rejected token is explained without a word of the Secret that does not exist yet', async () => {
  const { simulator, init, written } = await setUp();
  const { code, stderr } = await init(['--fingerprint', simulator.fingerprint], 'mistyped');
  expect([code > 0, existsSync(written)]).toEqual([true, false]);
  expect(stderr).toContain('rejected the token. Check its ID and its secret, and run `slipway init` again.');
});

test('with -n, the token and the manifest go into that namespace', async () => {
  const { cli, simulator, init } = await setUp();
  const pin = ['--fingerprint', simulator.fingerprint];
  const dryRun = (...args) => cli.run(['apply', '--dry-run', ...args]);

  expect(await init([...pin, '-n', 'a.b'])).toMatchObject({ code: 2 });
  await init([...pin, '-o', 'plain.yaml']);
  expect((await dryRun('-f', 'plain.yaml', '-n', 'prod')).stderr).toContain('slipway init -n prod');
  expect(await init([...pin, '-n', 'prod'])).toMatchObject({ code: 0 });
  for (const more of [[], ['-n', 'prod']]) {
    const { stdout } = await dryRun('-f', 'slipway.yaml', '-o', 'json', ...more);
    expect(JSON.parse(stdout).objects).toMatchObject([{ namespace: 'prod', action: 'created' }]);
  }
});
