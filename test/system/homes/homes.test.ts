// One Temporal service, and homes that are lost, restored, copied or someone else's. The tests take turns, since the
// service has one worker at a time.
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { Slipway } from '../../../src/index.ts';
import { startWorker } from '../../../src/worker/run.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { poolOf, SECRET_MARK, type Site } from '../../support/site.ts';

const lab = labForFile({ worker: false });
const folder = mkdtempSync(join(tmpdir(), 'slipway-homes-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const newPath = () => join(mkdtempSync(join(folder, 'computer-')), 'home');
const envOf = (home: string) => ({ ...lab.env, SLIPWAY_HOME: home });
const contentsOf = (home: string) => (existsSync(home) ? readdirSync(home, { recursive: true }).sort() : undefined);

function copyOf(home: string, part = '') {
  const copy = newPath();
  cpSync(join(home, part), join(copy, part), { recursive: true, preserveTimestamps: true });
  return copy;
}

async function workerOn(home: string) {
  const worker = startWorker({ env: envOf(home), log: pino({ enabled: false }) });
  onTestFinished(() => worker.stop());
  await worker.ready;
  return worker;
}

/** Runs an operation from `home`, and returns its result with its notes. */
async function from(home: string, site: Site, operation: string, options: object) {
  const slipway = new Slipway({ env: envOf(home) });
  const notes: string[] = [];
  const onNote = ({ message }) => notes.push(message);
  const result = await slipway[operation]({ namespace: site.namespace, onNote, ...options }).finally(() =>
    slipway.close(),
  );
  return { result, notes: notes.join('\n') };
}

/** A machine and a pool, each with inline cloudInit. */
function filesOf(site: Site, { edition = 1, machine = true, template = {} } = {}) {
  const cloudInitOf = (number: number) => ({ user: { runcmd: [`echo ${SECRET_MARK} ${number}`] } });
  site.extras = poolOf('web', { replicas: 1, spec: { cloudInit: cloudInitOf(edition) }, template });
  return { files: site.filesOf(machine ? { db: { cloudInit: cloudInitOf(1) } } : {}) };
}

const actionsIn = ({ result }) => (result.objects ?? result).map(({ action }) => action);
const objectsIn = ({ result }) => result.filter(({ kind }) => kind !== 'secret').map(({ name }) => name);
const uuidsOf = (site: Site) => site.vms().map(({ config }) => config.smbios1);

async function builtFrom(home: string, options = {}) {
  const [site, worker] = await Promise.all([lab.site(), workerOn(home)]);
  await from(home, site, 'apply', filesOf(site, options));
  return { site, worker };
}

const lose = (home: string, ...parts: string[]) =>
  parts.forEach((part) => rmSync(join(home, part), { recursive: true }));

describe("the worker's home", () => {
  test('may lose its salt, its Secrets or both, again and again, and nothing looks changed', async () => {
    const home = newPath();
    const { site } = await builtFrom(home);
    const built = uuidsOf(site);
    // From here on, the seeds of the VMs no longer tell what their cloudInit was.
    site.payload += '# A later edition.\n';
    for (const parts of [['salt'], ['secrets'], ['salt', 'secrets'], ['secrets'], ['salt']]) {
      lose(home, ...parts);
      expect(objectsIn(await from(home, site, 'diff', filesOf(site))), `${parts}`).toEqual([]);
      for (const operation of ['plan', 'apply', 'apply'])
        expect(actionsIn(await from(home, site, operation, filesOf(site)))).toEqual(['unchanged', 'unchanged']);
    }
    expect(uuidsOf(site)).toEqual(built);

    await from(home, site, 'scale', { pool: 'web', replicas: 2 });
    const userData = site.vms().map((vm) => String(site.seed('', vm)['user-data']));
    expect([userData.length, new Set(userData.map((text) => text.split('filename="cloud-init"')[1])).size]).toEqual([
      3, 1,
    ]);
    expect(userData[2]).toContain('filename="cloud-init"');
    expect(objectsIn(await from(home, site, 'diff', filesOf(site, { edition: 2 })))).toEqual(['web']);
  });

  test('may be restored from before an edit, which then neither looks new nor hides the next', async () => {
    const home = newPath();
    const { site } = await builtFrom(home, { machine: false });
    const backup = copyOf(home);
    const edition = (number: number) => filesOf(site, { edition: number, machine: false });
    const restore = () => (lose(home, ''), cpSync(backup, home, { recursive: true }));
    await from(home, site, 'apply', edition(2));
    restore();
    expect(objectsIn(await from(home, site, 'diff', edition(2)))).toEqual([]);
    expect(objectsIn(await from(home, site, 'diff', edition(3)))).toEqual(['web']);

    lose(home, '');
    await from(home, site, 'apply', edition(2));
    await from(home, site, 'apply', edition(3));
    restore();
    expect(actionsIn(await from(home, site, 'apply', edition(3)))).toEqual(['unchanged']);
  });

  test('says so if it is lost and an edit cannot be told, and sees one that the seed tells', async () => {
    const home = newPath();
    const bare = { machine: false, template: { bootstrap: {} } };
    const { site } = await builtFrom(home, bare);
    const other = await lab.site();
    await from(home, other, 'apply', filesOf(other, { machine: false }));
    lose(home, '');

    expect(await from(home, site, 'plan', filesOf(site, bare))).toMatchObject({ notes: '' });
    expect(actionsIn(await from(home, site, 'plan', filesOf(site, { ...bare, edition: 2 })))).toEqual(['updated']);
    expect(await from(home, other, 'plan', filesOf(other, { machine: false }))).toMatchObject({ notes: '' });
    const { notes } = await from(home, other, 'plan', filesOf(other, { machine: false, edition: 2 }));
    expect(notes).toMatch(/is taken to be the same.*slipway replace pool\/web/);
  });

  test("may be lost together with a pool's workflow", async () => {
    const home = newPath();
    const { site } = await builtFrom(home, { machine: false });
    const built = uuidsOf(site);
    await site.handle('web', 'pool').terminate();
    lose(home, '');
    await from(home, site, 'apply', filesOf(site, { machine: false }));
    expect(uuidsOf(site)).toEqual(built);
  });
});

describe('another home', () => {
  test('is refused before it stores or sends anything, whatever it has copied, and can still direct', async () => {
    const home = newPath();
    const { site } = await builtFrom(home);
    const eventsOf = async () => (await site.handle('db').fetchHistory()).events.filter(isApply).length;
    const isApply = (event) => event.workflowExecutionSignaledEventAttributes?.signalName === 'apply';
    site.payload += '# A later edition.\n';
    for (const second of [newPath(), copyOf(home, 'salt'), copyOf(home)]) {
      const before = contentsOf(second);
      for (const [operation, options] of [['apply'], ['delete'], ['replace', { names: ['db'] }]]) {
        await expect(from(second, site, operation, { ...filesOf(site), ...options })).rejects.toThrow(
          /The worker does not read the Secrets in .* Run this command where the worker's SLIPWAY_HOME is/,
        );
      }
      const compared = await from(second, site, 'diff', filesOf(site));
      expect([objectsIn(compared), compared.notes]).toEqual([[], expect.stringContaining('is not known to read')]);
      expect(contentsOf(second)).toEqual(before);
    }
    expect(await eventsOf()).toBe(0);

    const [colleague, notes] = [new Slipway({ env: envOf(newPath()) }), []];
    onTestFinished(() => colleague.close());
    const withoutToken = [
      { name: 'machines.yaml', text: filesOf(site).files[0].text.split('---\n').slice(1).join('---\n') },
    ];
    await expect(
      colleague.apply({ files: withoutToken, onNote: ({ message }) => notes.push(message) }),
    ).rejects.toThrow('Secret');
    expect(notes.join()).toContain('which the worker is not known to read');

    await from(newPath(), site, 'scale', { pool: 'web', replicas: 2 });
    await from(newPath(), site, 'delete', { names: ['db'] });
    expect(site.vms().map(({ config }) => config.name.slice(0, 4))).toEqual(['web-', 'web-']);
  });

  test("is refused while no worker runs, unlike the worker's own, until a worker is started with it", async () => {
    const home = newPath();
    const { site, worker } = await builtFrom(home, { machine: false });
    await worker.stop();
    const [copy, more] = [copyOf(home), { ...filesOf(site), wait: 'none' }];
    await Promise.all([
      expect(from(copy, site, 'apply', more)).rejects.toThrow(/No worker answers.*restart `slipway worker`/),
      expect(from(home, site, 'apply', more).then(actionsIn)).resolves.toEqual(['created', 'unchanged']),
    ]);

    await workerOn(copy);
    await from(copy, site, 'apply', filesOf(site));
    await site.reaches('db', { phase: 'Running' });
    await expect(from(home, site, 'apply', more)).rejects.toThrow('The worker does not read');
  });

  test("is taken if it is the worker's under another path, but not if only one of two workers reads it", async () => {
    const [home, mount] = [newPath(), newPath()];
    const { site } = await builtFrom(home, { machine: false });
    symlinkSync(home, mount);
    const apply = () => from(mount, site, 'apply', filesOf(site, { machine: false }));
    expect(actionsIn(await apply())).toEqual(['unchanged']);

    await workerOn(copyOf(home));
    await eventually(() => apply().catch(String)).toContain('Only some of the workers');
  });
});

auditLab(lab);
