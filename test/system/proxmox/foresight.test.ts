// What `doctor` and a dry run say about images and room before anything is built.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { doctor } from '../../../src/operations/doctor/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { compress, qcow2, serveFiles } from '../../support/images.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { fillVariables } from '../../support/manifests.ts';
import { IMAGE_URL, poolOf, type Site } from '../../support/site.ts';

const lab = labForFile();
const HUGE = { hardware: { memory: 1024 * 1024 } };
const ONE_HOST = { nodes: [{ name: 'pve1' }] };

let server: Awaited<ReturnType<typeof serveFiles>>;
beforeAll(async () => {
  server = await serveFiles({
    'good.qcow2.gz': compress(qcow2(), 'gz'),
    'busy.qcow2.gz': (response) => response.writeHead(503).end(),
    'cut.qcow2.gz': (response) => response.destroy(),
  });
});
afterAll(() => server.close());

/** The problems and warnings, and whether room went unchecked. The simulator's own token can delete backups. */
async function findingsOf({ namespace }: Site, files: { name: string; text: string }[]) {
  const [{ findings }] = await doctor(new Session({ env: lab.env }), { files, namespace });
  return findings
    .filter(
      ({ level, check }) => level !== 'ok' && check !== 'backups' && (level !== 'skipped' || check === 'capacity'),
    )
    .map(({ level, check, message }) => `${level} ${check} ${message}`);
}

const examine = (site: Site, machines = {}) => findingsOf(site, site.filesOf(machines));

async function plan(site: Site, machines = {}) {
  const { objects } = await site.run('plan', { files: site.filesOf(machines) });
  return objects.flatMap((object) => object.machines);
}

describe.concurrent('an image', () => {
  test.for([
    { name: 'is not found', remote: { httpError: 404 }, want: 'answers 404' },
    { name: 'is on a misspelt host', remote: { unreachable: 'dns' }, want: "Can't connect to images.example:443" },
    { name: 'is a web page', remote: { mimetype: 'text/html' }, want: 'a web page' },
    { name: 'is compressed and not found', path: 'typo.qcow2.gz', want: 'answers 404' },
  ])('that $name blocks each machine, and is one problem', async ({ remote = {}, path, want }, { expect }) => {
    const url = `${path ? `${server.url}/${path}` : IMAGE_URL}?signature=hush`;
    const site = await lab.site({ urls: { [url]: remote } });
    const spec = { image: { url } };
    site.extras = poolOf('web', { replicas: 1, spec });

    const obstacle = { reason: 'DownloadFailed', message: expect.stringContaining(want) };
    const planned = await plan(site, { a: spec, b: spec });
    expect(planned).toMatchObject([{ obstacle }, { obstacle }, { obstacle }]);
    const findings = await examine(site, { a: spec, b: spec });
    expect(findings).toEqual([expect.stringMatching(`^problem images a, b, pool/web: .*${want}`)]);
    expect(JSON.stringify([planned, findings])).not.toContain('hush');
    expect(site.writes()).toEqual([]);
  });

  test.for([
    { name: 'refuses a HEAD request', remote: { headError: 403 }, want: '403 to a HEAD request' },
    { name: 'knows no HEAD request', remote: { headError: 405 }, want: 'answers 405' },
    { name: 'is busy', path: 'busy.qcow2.gz', want: 'answers 503' },
    { name: 'is out of reach from here', path: 'cut.qcow2.gz', want: 'this computer cannot' },
  ])('whose server $name is said to be unchecked, once', async ({ remote = {}, path, want }, { expect }) => {
    const url = path ? `${server.url}/${path}` : IMAGE_URL;
    const site = await lab.site({ urls: { [url]: remote } });
    const machines = { a: { image: { url }, node: 'pve1' }, b: { image: { url }, node: 'pve2' } };

    expect(await plan(site, machines)).toMatchObject([
      { place: { host: 'pve1' }, warnings: [expect.stringMatching(`could not be checked: .*${want}`)] },
      { place: { host: 'pve2' }, warnings: [] },
    ]);
    expect(await examine(site, machines)).toEqual([expect.stringMatching(`^warning images a, b: .*${want}`)]);
  });

  test('that is compressed and there passes', async ({ expect }) => {
    const site = await lab.site();
    const machines = { a: { image: { url: `${server.url}/good.qcow2.gz` } } };
    expect(await plan(site, machines)).toMatchObject([{ download: { storage: 'local' }, warnings: [] }]);
    expect(await examine(site, machines)).toEqual([]);
  });

  test('whose URL has died serves on the host that has it, and on no other', async ({ expect }) => {
    const site = await lab.site();
    await site.apply({ a: { node: 'pve1' } });
    site.sim.setUrl(IMAGE_URL, { httpError: 404 });

    const machines = { b: { node: 'pve1' }, c: { node: 'pve2' } };
    expect(await plan(site, machines)).toMatchObject([
      { place: { host: 'pve1' }, warnings: [] },
      { obstacle: { reason: 'DownloadFailed' } },
    ]);
    expect(await examine(site, machines)).toEqual([expect.stringMatching(/^problem images c: /)]);
  });
});

test("the doctor checks the images of a Worker's pools", async () => {
  const url = 'https://cloud-images.ubuntu.com/jammy/current/jammy-server-cloudimg-amd64.img';
  const site = await lab.site({ urls: { [url]: { httpError: 404 } } });
  const example = readFileSync('examples/gardener/proxmox.yaml', 'utf8');
  const text = fillVariables(example, site.sim, { SSH_PUBLIC_KEY: 'ssh-ed25519 AAAA example' });
  const [{ findings }] = await doctor(new Session({ env: lab.env }), { files: [{ name: 'worker.yaml', text }] });
  expect(findings.filter(({ level }) => level === 'problem')).toMatchObject([
    { check: 'images', message: expect.stringMatching(/^pool\/.*jammy.* answers 404/) },
  ]);
});

describe.concurrent('the doctor', () => {
  const ordinal = { annotations: { 'slipway/naming': 'ordinal' } };

  test('fails a built machine and a built pool that no host could hold any more', async ({ expect }) => {
    const site = await lab.site();
    site.extras = poolOf('cp', { replicas: 1, ...ordinal });
    await site.apply({ db: {} });
    site.extras = poolOf('cp', { replicas: 1, ...ordinal, spec: HUGE });
    expect(await examine(site, { db: HUGE })).toEqual([
      expect.stringMatching(/^problem capacity db: .*even on empty hosts.*128 GiB/),
      expect.stringMatching(/^problem capacity pool\/cp: .*even on empty hosts.*128 GiB/),
    ]);
  });

  test('passes a pool that fills its host, but not its next member, nor a new image that is gone', async ({
    expect,
  }) => {
    const site = await lab.site(ONE_HOST);
    const spec = { hardware: { memory: 100 * 1024 } };
    site.extras = poolOf('cp', { replicas: 1, ...ordinal, spec });
    await site.apply({});
    expect(await examine(site)).toEqual([]);

    site.extras = poolOf('cp', { replicas: 2, ...ordinal, spec });
    expect(await examine(site)).toEqual([expect.stringMatching(/^problem capacity pool\/cp: No host fits/)]);

    const url = 'https://images.example/typo.img';
    site.sim.setUrl(url, { httpError: 404 });
    site.extras = poolOf('cp', { replicas: 1, ...ordinal, spec: { ...spec, image: { url } } });
    expect(await examine(site)).toEqual([expect.stringMatching(/^problem images pool\/cp: .*typo.img answers 404/)]);
  });

  test('fails a new pool of which only some members fit', async ({ expect }) => {
    const site = await lab.site(ONE_HOST);
    site.extras = poolOf('web', { replicas: 3, spec: { hardware: { memory: 50 * 1024 } } });
    expect(await examine(site)).toEqual([expect.stringMatching(/^problem capacity pool\/web: No host fits/)]);
  });
});

auditLab(lab);
