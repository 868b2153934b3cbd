// Two installations, each with a Temporal service and a home of its own, apply the same files to one Proxmox cluster.
import { describe, test } from 'vitest';
import { orphans } from '../../../src/operations/orphans/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile, type Lab } from '../../support/lab.ts';
import { answering } from '../../support/pools.ts';
import { IMAGE_URL, poolOf, ROUTES, Site } from '../../support/site.ts';

const [firstLab, secondLab] = [labForFile(), labForFile()];

async function nameOf({ temporal }: Lab) {
  const { namespaceInfo } = await temporal.client.workflowService.describeNamespace({ namespace: 'default' });
  return namespaceInfo.id.slice(-12);
}

async function twoSites(config = {}, extras: object[] = []) {
  const first = await firstLab.site(config);
  const second = new Site(secondLab, first.sim, first.namespace);
  first.extras = second.extras = extras;
  return { first, second };
}

/** The mark then goes into the description, which the first's watch does not read. */
async function withRestrictedTags(extras: object[] = []) {
  const { first, second } = await twoSites({ version: '9.1', userTagAccess: { allow: 'none' } }, extras);
  const acl = { '/vms': ['*'], '/nodes': ['*'], '/storage': ['*'], '/sdn': ['*'] };
  first.credentials = second.credentials = first.sim.addToken({ id: 'admin@pve!lesser', acl });
  return { first, second };
}

const marksOf = ({ config }) => (config.tags ?? '').match(/(?<=slipway\.installation-)\w+/g);
const poolStatus = async (site: Site) => (await site.handle('web', 'pool').describe()).memo.status;
const TAKEN = { phase: 'Failed', reason: 'TakenOver' };

async function notesOf(site: Site, operation: string, machines: object, options = {}) {
  const notes = [];
  await site.run(operation, {
    files: site.filesOf(machines),
    onNote: ({ message }) => notes.push(message),
    ...options,
  });
  return notes.join('\n');
}

describe.concurrent('a second installation', () => {
  test('is told whose VM it is, takes it over with --adopt, and the first then only forgets it', async ({ expect }) => {
    const { first, second } = await twoSites();
    const [one, two] = await Promise.all([nameOf(firstLab), nameOf(secondLab)]);
    await first.apply({ a: {} });
    expect(marksOf(first.vm('a'))).toEqual([one]);

    const whose = `The VM of a belongs to another installation of Slipway, ${one}; this one is ${two}. --adopt takes it`;
    expect(await notesOf(second, 'plan', { a: {} })).toContain(whose);
    expect(await notesOf(second, 'plan', { a: {} }, { adopt: true })).toContain(whose);
    const session = new Session({ env: secondLab.env });
    const search = { files: second.filesOf({}), namespace: second.namespace };
    const { items } = await orphans(session, search).finally(() => session.close());
    expect(items.filter(({ kind }) => kind === 'vm')).toMatchObject([{ name: 'a', installation: one }]);
    const message = expect.stringMatching(new RegExp(`${one}.*--adopt`));
    expect(await second.apply({ a: {} })).toMatchObject([{ reason: 'AlreadyExists', message }]);
    expect(marksOf(first.vm('a'))).toEqual([one]);

    expect(await notesOf(second, 'apply', { a: {} }, { adopt: true })).toContain(whose);
    expect(await second.status('a')).toMatchObject({ phase: 'Running', warnings: [expect.stringContaining(one)] });
    expect(marksOf(first.vm('a'))).toEqual([two]);

    const [writes, left] = [first.writes().length, first.leftovers()];
    await first.reaches('a', { ...TAKEN, message: expect.stringMatching(new RegExp(`${two}.*delete --forget`)) });
    expect(await first.retry('a')).toMatchObject([TAKEN]);
    expect(await first.apply({ a: { hardware: { cpu: 4 } } }, { adopt: true })).toMatchObject([TAKEN]);
    expect(await first.run('delete', { names: ['a'] })).toMatchObject([{ action: 'forgotten', state: 'done' }]);
    expect([first.writes().length, first.leftovers()]).toEqual([writes, left]);

    expect(await first.apply({ a: {} }, { adopt: true })).toMatchObject([{ phase: 'Running' }]);
    await second.reaches('a', { ...TAKEN, warnings: [] });
  });

  test("stops the first's question about VMs that it has taken, though the first has not noticed", async ({
    expect,
  }) => {
    const { first, second } = await withRestrictedTags(poolOf('web', { replicas: 1 }));
    await first.apply({});
    await second.apply({}, { adopt: true });
    const { confirm, shown } = answering(false);
    await expect(first.run('scale', { pool: 'web', replicas: 0, confirm })).rejects.toThrow('another installation');
    await first.run('delete', { names: ['pool/web'], confirm });
    expect(shown).toMatchObject([{ name: 'web', vms: [], takenOver: expect.any(String) }]);
  });

  test.for([
    ['stop', { state: 'failed', item: TAKEN }],
    ['replace', { state: 'failed', item: TAKEN }],
    ['delete', { state: 'done', action: 'forgotten' }],
  ])('keeps its VM from a %s by the first, which has not noticed yet', async ([operation, end], { expect }) => {
    const { first, second } = await withRestrictedTags();
    await first.apply({ a: {} });
    expect(await second.apply({ a: {} }, { adopt: true })).toMatchObject([{ phase: 'Running' }]);
    expect(await second.diff({ a: {} })).toEqual([]);
    await second.apply({ a: { options: { description: 'Mine' } } });
    expect(first.vm('a').config.description.trim()).toBe(`Mine\n\nslipway-installation ${await nameOf(secondLab)}`);

    // A replacement begins by fetching the image.
    const writes = () => first.writes().filter(({ route }) => route !== ROUTES.download.route);
    const before = writes();
    expect(await first.run(operation, { names: ['a'] })).toMatchObject([end]);
    expect(writes()).toEqual(before);
  });

  test('takes a pool, which the first then neither rolls, scales, heals nor deletes', async ({ expect }) => {
    const web = (more = {}) => poolOf('web', { replicas: 2, annotations: { 'slipway/heal-after': '1m' }, ...more });
    const { first, second } = await twoSites({}, web());
    await first.apply({});
    const message = expect.stringMatching(new RegExp(`${await nameOf(firstLab)}.*--adopt`));
    expect(await second.apply({})).toMatchObject([{ reason: 'AlreadyExists', message }]);
    expect(await notesOf(second, 'apply', {}, { adopt: true })).toMatch(/The VMs of web-\w+-1, web-\w+-2 belong to/);
    const [writes, left] = [first.writes().length, first.leftovers()];

    // At once, so that the first may well ask for a new member before it has noticed.
    first.extras = web({ spec: { image: { url: `${IMAGE_URL}?2` } } });
    await first.apply({}, { wait: 'none' });
    await eventually(() => poolStatus(first)).toMatchObject({ phase: 'Halted', reason: 'TakenOver' });
    for (const replicas of [0, 4])
      expect(await first.run('scale', { pool: 'web', replicas })).toMatchObject([{ item: { reason: 'TakenOver' } }]);
    expect(await first.run('delete', { names: ['pool/web'] })).toMatchObject([{ action: 'forgotten', state: 'done' }]);
    expect([first.writes().length, first.leftovers()]).toEqual([writes, left]);
    expect(await poolStatus(second)).toMatchObject({ phase: 'Ready', available: 2 });
  });

  test('may have replaced the VMs by the time that the first looks', async ({ expect }) => {
    const { first } = await twoSites({}, poolOf('web', { replicas: 1 }));
    await first.apply({ a: {} });
    const vms = first.vms();
    for (const { vmid, config } of vms) {
      const tags = config.tags.replace(await nameOf(firstLab), await nameOf(secondLab));
      first.sim.setGuestConfig(vmid, { tags, smbios1: `uuid=${crypto.randomUUID()}` });
    }
    const writes = first.writes().length;
    // At once, so that the question most likely comes before the member has noticed.
    const { confirm, shown } = answering(false);
    await first.run('delete', { names: ['pool/web'], confirm });
    expect(shown).toMatchObject([{ vms: [], takenOver: expect.stringContaining('which stands in its place') }]);
    for (const { config } of vms) await first.reaches(config.name, TAKEN);
    expect(await first.retry('a')).toMatchObject([TAKEN]);
    expect(first.writes()).toHaveLength(writes);
  });

  test('needs --adopt for a VM that a providerID names, too', async ({ expect }) => {
    const uuid = crypto.randomUUID();
    const guests = [{ vmid: 500, name: 'a', status: 'running', config: { smbios1: `uuid=${uuid}`, tags: 'db' } }];
    const { first, second } = await twoSites({ guests });
    const machines = { a: { providerID: `proxmox://${uuid}` } };
    const tags = () => first.sim.state().guests[0].config.tags;
    await first.apply(machines);
    expect(await second.apply(machines)).toMatchObject([{ reason: 'AlreadyExists' }]);
    expect(await second.delete(['a'])).toEqual(['done']);
    expect(tags()).toBe(`db;slipway.installation-${await nameOf(firstLab)}`);

    expect(await second.apply(machines, { adopt: true })).toMatchObject([{ phase: 'Running' }]);
    expect(tags()).toBe(`db;slipway.installation-${await nameOf(secondLab)}`);
    await first.reaches('a', TAKEN);
  });
});

auditLab(firstLab);
