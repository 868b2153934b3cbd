// The command line, with files of two clusters that share their names, and with credentials that change.
import { afterAll, describe, test } from 'vitest';
import { createCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { poolOf, ROUTES, Site } from '../../support/site.ts';

const lab = labForFile();
const ONE_HOST = { nodes: [{ name: 'pve1' }] };
const clis = [];
afterAll(() => Promise.all(clis.map((cli) => cli.dispose())));

function commandsFor({ namespace }) {
  const cli = createCli(lab.env);
  clis.push(cli);
  return (command: string, input?: string) => cli.run([...command.split(' '), '-n', namespace], { input });
}

const only = (manifest: string, ...kinds: string[]) =>
  manifest
    .split('---\n')
    .filter((document) => kinds.some((kind) => document.includes(`\nkind: ${kind}\n`)))
    .join('---\n');

/** A cluster with the machine `a`, and the files of another in the same namespace. */
async function twoClusters() {
  const [site, { sim }] = await Promise.all([lab.site(ONE_HOST), lab.site(ONE_HOST)]);
  await site.apply({ a: {} });
  await eventually(() => lab.slipway.get('machines', { namespace: site.namespace })).toMatchObject([
    { phase: 'Running' },
  ]);
  return { site, other: new Site(lab, sim, site.namespace), slipway: commandsFor(site) };
}

describe.concurrent("another cluster's files", () => {
  test('delete nothing', async ({ expect }) => {
    const { site, other, slipway } = await twoClusters();
    const sameName = await slipway('delete -y -f -', other.manifest({ a: {} }));
    const otherName = await slipway('delete -y -f -', other.manifest({ a: {} }).replace(/: lab$/gm, ': test'));
    expect([sameName, otherName]).toMatchObject([
      { code: 2, stderr: expect.stringContaining('is another Proxmox cluster than that of a') },
      { code: 2, stderr: expect.stringContaining('a is in cluster lab, and these files put it in test') },
    ]);
    expect(site.vms()).toMatchObject([{ status: 'running' }]);

    const right = await slipway('delete -y -f -', site.manifest({ a: {} }));
    expect([right.code, right.stdout, site.leftovers()]).toEqual([
      0,
      expect.stringMatching(/^a +deleted +cluster lab$/m),
      [],
    ]);
    expect(await lab.slipway.get('clusters', { namespace: site.namespace })).toEqual([]);
  });

  test('are not stored, nor is their token alone', async ({ expect }) => {
    const { site, other, slipway } = await twoClusters();
    other.credentials.secret = other.sim.renewToken();
    const whole = await slipway('apply -f -', other.manifest({ a: {} }));
    const token = await slipway('apply -f -', only(other.manifest({}), 'Secret'));
    expect([whole, token]).toMatchObject([
      { code: 2, stderr: expect.stringMatching(/nothing is stored.*another Proxmox cluster/) },
      { code: 2, stderr: expect.stringMatching(/nothing is stored.*rejected the credentials/) },
    ]);
    expect([await site.delete(['a']), site.leftovers(), other.writes()]).toEqual([['done'], [], []]);
  });
});

describe.concurrent('a cluster that was applied', () => {
  test('is listed, and later files may leave it out', async ({ expect }) => {
    const site = await lab.site(ONE_HOST);
    const slipway = commandsFor(site);
    await site.apply({});
    const applied = await slipway('apply -f -', only(site.manifest({ a: {} }), 'Machine', 'ProxmoxMachine'));
    expect([applied.code, site.vms().length]).toEqual([0, 1]);
    expect((await slipway('get clusters')).stdout).toMatch(
      new RegExp(`^lab +${new URL(site.sim.url).host} +pve +1 +0$`, 'm'),
    );
  });

  test('takes no token that has no role', async ({ expect }) => {
    const { site } = await twoClusters();
    site.credentials = site.sim.addToken({ id: 'root@pam!bare', acl: {} });
    await expect(site.apply({})).rejects.toThrow(/nothing is stored.*VM.Audit/);
  });

  test.for([
    { reason: 'UntrustedCertificate', renew: (site) => site.sim.renewCertificate('pve1') },
    { reason: 'AuthenticationFailed', renew: (site) => (site.credentials.secret = site.sim.renewToken()) },
  ])('cures $reason for machines and pools, those being deleted too', async ({ reason, renew }, { expect }) => {
    const site = await lab.site(ONE_HOST);
    site.extras = poolOf('web', { replicas: 1 });
    await site.apply({ a: {}, kept: {} });
    renew(site);
    expect(await site.delete(['a', 'pool/web'])).toEqual(['failed', 'failed']);
    expect(await site.status('a')).toMatchObject({ phase: 'Deleting', reason });

    // The file still holds what is being deleted, and leaves out what is kept.
    expect(await site.apply({ a: {} })).toEqual([]);
    await Promise.all([site.handle('a').result(), site.handle('web', 'pool').result()]);
    expect([await site.delete(['kept']), site.leftovers()]).toEqual([['done'], []]);
  });
});

describe.concurrent('a deletion', () => {
  test('leaves what is protected, and all that is named with it, unless told otherwise', async ({ expect }) => {
    const site = await lab.site(ONE_HOST);
    const slipway = commandsFor(site);
    const spec = { options: { protection: true } };
    site.extras = poolOf('web', { replicas: 2, spec });
    await site.apply({ a: spec, b: {} });
    const writes = site.writes().length;

    expect(await slipway('delete -y a b')).toMatchObject({ code: 1, stderr: expect.stringContaining('--unprotect') });
    expect(await site.delete(['pool/web'])).toEqual(['failed']);
    for (const handle of [site.handle('a'), site.handle('web', 'pool')]) {
      await handle.signal('delete');
      await eventually(async () => (await handle.describe()).memo.ignoredSignal).toContain('It is protected');
    }
    expect(site.writes()).toHaveLength(writes);

    await lab.slipway.scale({ pool: 'web', replicas: 1, namespace: site.namespace, unprotect: true });
    expect(site.vms()).toHaveLength(3);
    site.sim.setProtection((await site.status('b')).vmid, true);
    expect([(await slipway('delete -y --unprotect a b pool/web')).code, site.leftovers()]).toEqual([0, []]);
  });

  test('shows at once during an import, and an apply is refused meanwhile', async ({ expect }) => {
    const site = await lab.site(ONE_HOST);
    const held = site.sim.inject({ match: ROUTES.create, fault: { kind: 'taskHeld' } });
    await site.apply({ a: {} }, { wait: 'none' });
    await eventually(() => held.fired).toBe(1);
    await site.handle('a').signal('delete');
    await site.reaches('a', { phase: 'Deleting', attempt: 1 });
    await expect(site.apply({ a: {} })).rejects.toThrow('is being deleted');
    await held.release();
    await site.handle('a').result();
    expect(site.leftovers()).toEqual([]);
  });
});

auditLab(lab);
