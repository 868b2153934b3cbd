import { readFileSync } from 'node:fs';
import { afterAll, describe, expect, test } from 'vitest';
import { doctor } from '../../../src/operations/doctor/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { createCli } from '../../support/cli.ts';
import { accessOf, IMAGE_URL, labManifest, leftovers, writesTo } from '../../support/manifests.ts';
import { aclsAfter, shellLinesOf, storagesAfter } from '../../support/pveum.ts';
import { simulatorForTest } from '../../support/simulator.ts';

const [USER, TOKEN] = ['slipway@pve', 'slipway@pve!cli'];
const STATIC = { network: { ipConfig: { ip: '192.0.2.5/24' } } };
const cli = createCli();
afterAll(() => cli.dispose());

function documentedLines(version: string) {
  const otherVersion = version.startsWith('8') ? /# Proxmox VE 9/ : /# Proxmox VE 8/;
  return shellLinesOf(readFileSync('docs/proxmox.md', 'utf8'), otherVersion);
}

/** A privilege-separated token with what these `pveum` lines grant. */
async function lab(lines: string[], config = {}) {
  const acls = aclsAfter(lines);
  const accounts = {
    users: [{ id: USER, acl: acls[USER] }],
    tokens: [{ id: TOKEN, secret: 'least', acl: acls[TOKEN] }],
  };
  const simulator = await simulatorForTest({ storages: storagesAfter(documentedLines('9.1')), ...config, ...accounts });
  return { simulator, access: { ...accessOf(simulator), tokenId: TOKEN, secret: 'least' } };
}

/** All but what is `ok` or skipped. */
async function faultsOf(text: string) {
  const [{ findings }] = await doctor(new Session({ env: cli.env }), { files: [{ name: 'lab.yaml', text }] });
  return findings.filter(({ level }) => level === 'problem' || level === 'warning');
}

describe.each(['8.4', '9.1'])('on Proxmox VE %s', (version) => {
  const namespace = `pve${version[0]}`;

  test('the documented roles satisfy the doctor, and build and delete a machine', async () => {
    const { simulator, access } = await lab(documentedLines(version), { version });
    const file = ['-f', cli.write(`${namespace}.yaml`, labManifest(access, { web: {} })), '-n', namespace];

    const checked = await cli.run(['doctor', ...file]);
    expect(checked).toMatchObject({ code: 0, stdout: expect.stringContaining('0 problems, 0 warnings.') });
    expect(writesTo(simulator)).toEqual([]);

    const before = simulator.requests.length;
    expect(await cli.run(['apply', ...file, '--wait', 'address', '--timeout', '2m'])).toMatchObject({ code: 0 });
    expect(await cli.run(['delete', ...file, '--yes', '--timeout', '2m'])).toMatchObject({ code: 0 });
    expect(leftovers(simulator)).toEqual([]);
    expect(simulator.requests.slice(before).filter(({ status }) => status === 403 || status === 501)).toEqual([]);
  });

  test('each privilege that is taken away is named with its path', async () => {
    const { simulator, access } = await lab(documentedLines(version), { version });
    const acl = aclsAfter(documentedLines(version))[TOKEN];
    for (const [path, privileges] of Object.entries(acl)) {
      for (const privilege of privileges) {
        simulator.setAcl(TOKEN, { ...acl, [path]: privileges.filter((other) => other !== privilege) });
        const messages = (await faultsOf(labManifest(access, { web: {} }))).map(({ message }) => message);
        expect(messages.join('\n')).toContain(`${TOKEN} lacks ${privilege} on ${path}`);
      }
    }
  });

  test("the agent's privilege is this version's, and is asked for only with DHCP", async () => {
    const lines = documentedLines(version).filter((line) => !line.includes('SlipwayAgent'));
    const { access } = await lab(lines, { version });
    const privilege = version === '8.4' ? 'VM.Monitor' : 'VM.GuestAgent.Audit';

    expect(await faultsOf(labManifest(access, { web: STATIC }))).toEqual([]);
    expect(await faultsOf(labManifest(access, { web: {} }))).toMatchObject([
      { level: 'warning', message: expect.stringContaining(`lacks ${privilege} on /vms`) },
    ]);
  });
});

test("the doctor's own lines take a token with no rights to one that builds clones with a device", async () => {
  const { simulator, access } = await lab([], { mappings: [{ id: 'gpu' }] });
  const hardware = { pciDevices: [{ mapping: 'gpu' }], networkDevice: { tag: 7 } };
  const text = labManifest(access, {
    web: { storage: 'local-lvm', image: { url: IMAGE_URL, cache: 'template' }, hardware },
  });
  const lines: string[] = [];
  for (let round = 0; round < 2; round++) {
    lines.push(...(await faultsOf(text)).flatMap(({ cure = [] }) => cure));
    for (const [holder, acl] of Object.entries(aclsAfter(lines))) simulator.setAcl(holder, acl);
  }
  expect(await faultsOf(text)).toEqual([]);
  expect(await cli.run(['apply', '-f', '-', '-n', 'cured', '--timeout', '2m'], { input: text })).toMatchObject({
    code: 0,
  });
});

test('rights on a pool do for machines of that pool', async () => {
  const lines = documentedLines('9.1').map((line) => line.replace('modify /vms', 'modify /pool/k8s'));
  const { access } = await lab(lines, { pools: ['k8s'] });
  expect(await faultsOf(labManifest(access, { web: { options: { pool: 'k8s' } } }))).toEqual([]);
});

const disks = { name: 'local-lvm', type: 'lvmthin' };

test.each([
  {
    name: 'a storage that takes no images',
    config: { storages: [{ name: 'files', content: ['iso'] }, disks] },
    want: {
      check: 'storage',
      level: 'problem',
      cure: ['pvesm set files --content iso,import'],
    },
  },
  { name: 'a lost quorum', config: { quorum: false }, want: { check: 'quorum', level: 'problem' } },
  {
    name: 'one host that is offline',
    config: { nodes: [{ name: 'pve1' }, { name: 'pve2' }, { name: 'pve3', online: false }] },
    want: { check: 'hosts', level: 'warning', message: 'pve3 cannot be used: it is offline.' },
  },
  {
    name: 'a bridge that no host has',
    spec: { hardware: { networkDevice: { bridge: 'vmbr9' } } },
    want: { check: 'bridges', level: 'problem', message: expect.stringContaining('no bridge vmbr9 (it sees vmbr0)') },
  },
  {
    name: 'a machine that fits nowhere',
    spec: { hardware: { memory: 1024 * 1024 } },
    want: { check: 'capacity', level: 'problem', message: expect.stringMatching(/^web: .*128 GiB/) },
  },
])('the doctor finds $name', async ({ config, spec, want }) => {
  const simulator = await simulatorForTest(config);
  expect(await faultsOf(labManifest(simulator, { web: spec ?? {} }))).toContainEqual(expect.objectContaining(want));
});

test('a fallback endpoint that is not pinned exits 1, with the line to add, and gets no token', async () => {
  const simulator = await simulatorForTest();
  const { url, fingerprint } = simulator.endpoint('pve2');
  const input = labManifest(simulator, { web: {} }, { fallbackEndpoints: [url] });
  const { code, stdout } = await cli.run(['doctor', '-f', '-'], { input });
  expect({ code, stdout }).toEqual({ code: 1, stdout: expect.stringContaining(`fingerprints: ["${fingerprint}"]`) });
  expect(simulator.requests.filter(({ node }) => node === 'pve2')).toEqual([]);
});
