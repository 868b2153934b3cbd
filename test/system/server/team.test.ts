// Two clients with empty homes, and one server.
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { InputError } from '../../../src/index.ts';
import { FileSecrets } from '../../../src/worker/home/file-secrets.ts';
import { labManifest, leftovers, toYaml } from '../../support/manifests.ts';
import { simulatorForTest } from '../../support/simulator.ts';
import { startTeam, type Team } from '../../support/team.ts';

let team: Team;
let alice, bob;
beforeAll(async () => {
  team = await startTeam();
  [alice, bob] = [await team.client('alice'), await team.client('bob')];
});
afterAll(() => team.stop());

const ROUNDS = Number(process.env.SLIPWAY_TEAM_ROUNDS ?? 3);
const secret = (value: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'shared' },
  stringData: { value, [value]: value },
});

async function lab({ onTestFinished }, namespace: string) {
  const simulator = await simulatorForTest(undefined, undefined, onTestFinished);
  /** Everything in it has the same mark: the Secret, and a tag of each machine. */
  const file = (mark: string, names: string[]) => {
    const machines = Object.fromEntries(names.map((name) => [name, { options: { tags: [mark] } }]));
    return { name: 'lab.yaml', text: `${labManifest(simulator, machines)}---\n${toYaml([secret(mark)])}` };
  };
  const apply = ({ slipway }, given, options = {}) =>
    slipway.apply({ files: [given], namespace, set: 'lab', ...options });
  /** In the shape of `expected`. */
  const state = () => ({
    secret: Object.keys(new FileSecrets(team.host.home).readSync({ namespace, name: 'shared' })).sort(),
    vms: simulator
      .state()
      .guests.map(({ config }) => `${config.name} ${/mark\w+/.exec(config.tags)}`)
      .sort(),
  });
  return { simulator, file, apply, state };
}

const expected = (mark: string, names: string[]) => ({
  secret: [mark, 'value'],
  vms: names.map((name) => `${name} ${mark}`),
});

describe.concurrent('at the same moment', () => {
  test('the same file is created by one, and unchanged for the other', async (context) => {
    const { file, apply, state } = await lab(context, 'same');
    const results = await Promise.all([alice, bob].map((client) => apply(client, file('marka', ['a', 'b', 'c']))));
    const actions = results.map((all) => all.map(({ action, state }) => `${action} ${state}`));
    expect(actions.sort()).toEqual([Array(3).fill('created done'), Array(3).fill('unchanged done')]);
    expect(state()).toEqual(expected('marka', ['a', 'b', 'c']));
  });

  test('conflicting files that rotate a Secret and prune leave all of one, and nothing of the other', async (context) => {
    const { file, apply, state } = await lab(context, 'conflict');
    await apply(alice, file('marka0', ['a0', 'both']));
    for (let round = 1; round <= ROUNDS; round++) {
      // Every other round, one of them applies what may be there already, and so plans from the other's changes.
      const hers = round - (round % 2);
      const sides = [
        [`marka${hers}`, [`a${hers}`, 'both']],
        [`markb${round}`, [`b${round}`, 'both']],
      ] as const;
      const order: number[] = [];
      const results = await Promise.all(
        [alice, bob].map((client, index) =>
          apply(client, file(...sides[index]), {
            prune: true,
            onProgress: () => order.includes(index) || order.push(index),
          }),
        ),
      );
      expect(results[order[1]].filter(({ state }) => state !== 'done')).toEqual([]);
      expect(state(), `round ${round}`).toEqual(expected(...sides[order[1]]));
    }
  });

  test('a deletion and an apply leave all or nothing', async (context) => {
    const { simulator, file, apply, state } = await lab(context, 'delete');
    const given = file('marka', ['a', 'b']);
    await apply(alice, given);
    const order: string[] = [];
    const onProgress = (name) => () => order.includes(name) || order.push(name);
    await Promise.all([
      bob.slipway.delete({ files: [given], namespace: 'delete', onProgress: onProgress('delete') }),
      apply(alice, given, { onProgress: onProgress('apply') }),
    ]);
    if (order[1] === 'apply') expect(state()).toEqual(expected('marka', ['a', 'b']));
    else expect(leftovers(simulator)).toEqual([]);
  });

  test('a question that one leaves unanswered does not hold up the other', async (context) => {
    const { file, apply, state } = await lab(context, 'question');
    await apply(alice, file('marka', ['a', 'b']));
    const confirm = () => apply(bob, file('markb', ['a', 'b'])).then(() => false);
    expect(await apply(alice, file('marka', ['a']), { prune: true, confirm })).toEqual([]);
    expect(state()).toEqual(expected('markb', ['a', 'b']));
  });
});

describe.concurrent('a client', () => {
  test('gets what the server itself gets, and keeps nothing', async (context) => {
    const { simulator } = await lab(context, 'alike');
    const text = labManifest(simulator, { web: {} });
    const [file] = [alice, team.host].map((cli) => cli.write('alike.yaml', text));
    expect((await alice.run(['apply', '-f', file, '-n', 'alike', '--wait', 'address'])).code).toBe(0);
    for (const line of [
      'get machines web -o ansible',
      `diff -f ${file}`,
      `doctor -f ${file}`,
      'get clusters',
      'describe nobody',
    ]) {
      const [there, here] = await Promise.all(
        [alice, team.host].map((cli) => cli.run([...line.split(' '), '-n', 'alike'])),
      );
      expect(there, line).toEqual(here);
    }
    expect((await alice.slipway.describe('web', { namespace: 'alike' })).link).toContain(team.url);
    const refusal = await alice.slipway.apply({ files: [{ name: 'bad.yaml', text: 'a: [' }] }).catch((error) => error);
    expect(refusal).toBeInstanceOf(InputError);
    expect(refusal.problems[0].file).toBe('bad.yaml');
    expect(existsSync(alice.home)).toBe(false);
  });

  test("sends the files that its manifests name, and the server opens no path of a client's", async (context) => {
    const { simulator } = await lab(context, 'files');
    const image = randomBytes(9 * 2 ** 20);
    writeFileSync(join(bob.folder, 'disk.raw'), image);
    const fromFile = (path) => ({
      ...secret('x'),
      stringData: {},
      metadata: { name: 'data', annotations: { 'slipway/from-file': `value=${path}` } },
    });
    const manifest = (path) =>
      `${labManifest(simulator, { web: { image: { file: 'disk.raw' } } })}---\n${toYaml([fromFile(path)])}`;
    bob.write('data.txt', 'mine');
    const run = (verb, path) => bob.run([verb, '-n', 'files', '-f', bob.write('files.yaml', manifest(path))]);
    const images = join(team.host.home, 'images');

    expect((await run('apply', 'missing.txt')).stderr).toContain(`${join(bob.folder, 'missing.txt')} cannot be read`);
    expect((await run('diff', 'data.txt')).code).toBe(1);
    expect(existsSync(images)).toBe(false);
    expect(await run('apply', 'data.txt')).toMatchObject({ code: 0 });
    expect(String(new FileSecrets(team.host.home).readSync({ namespace: 'files', name: 'data' }).value)).toBe('mine');
    expect(readFileSync(join(images, readdirSync(images)[0], 'disk.raw')).equals(image)).toBe(true);
    expect((await run('diff', 'data.txt')).code).toBe(0);
    expect((await team.host.run(['diff', '-n', 'files', '-f', join(bob.folder, 'files.yaml')])).code).toBe(0);
  });

  test("runs a maintenance's command on its own computer", async (context) => {
    const { simulator } = await lab(context, 'hosts');
    const carol = await team.client('carol');
    await carol.run(['apply', '-n', 'hosts', '-f', carol.write('lab.yaml', labManifest(simulator, {}))]);
    const result = await carol.run([
      'maintain',
      'pve2',
      '-n',
      'hosts',
      '--yes',
      '--run',
      'echo "$SLIPWAY_HOST" > patched',
    ]);
    expect(result, result.stderr).toMatchObject({ code: 0 });
    expect(readFileSync(join(carol.folder, 'patched'), 'utf8')).toBe('pve2\n');

    await carol.run(['maintain', 'pve3', '-n', 'hosts', '--yes', '--wait', 'none']);
    await alice.run(['maintain', '--cancel', '-n', 'hosts']);
    const events = (await alice.slipway.events({ namespace: 'hosts' })).filter(({ kind }) => kind === 'maintenance');
    expect(events).toContainEqual(expect.objectContaining({ by: 'alice', message: 'To take it over.' }));
    expect(events.filter(({ reason }) => reason === 'WaitingForCommand')).toMatchObject([{ by: 'carol' }]);
    expect(events.find(({ reason }) => reason === 'WaitingForCommand').needsPerson).toBeFalsy();
  });
});
