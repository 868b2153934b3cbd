// Manifests in a repository: several checkouts, sets, and secrets from the environment.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { createCli } from '../../support/cli.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { toYaml } from '../../support/manifests.ts';
import { IMAGE_URL, poolOf, SECRET_MARK } from '../../support/site.ts';

const lab = labForFile();
const root = mkdtempSync(join(tmpdir(), 'slipway-checkouts-'));
afterAll(() => rmSync(root, { recursive: true }));

const small = { image: { url: IMAGE_URL }, hardware: { memory: 1024, disk: '10G' } };
const machine = (name, spec = {}) => ({
  ...{ apiVersion: 'infrastructure.cluster.x-k8s.io/v1beta1', kind: 'ProxmoxMachine' },
  ...{ metadata: { name }, spec: { ...small, ...spec } },
});

async function repository() {
  const site = await lab.site();
  const notes = [];
  const onNote = ({ message }) => notes.push(message);
  /** A new folder, with the cluster and a file for each machine. */
  function checkout(names: string[], more = {}) {
    const folder = mkdtempSync(join(root, 'checkout-'));
    const machines = Object.fromEntries(names.map((name) => [name, toYaml([machine(name)])]));
    for (const [name, text] of Object.entries({ cluster: site.manifest({}), ...machines, ...more }))
      writeFileSync(join(folder, `${name}.yaml`), text);
    return folder;
  }
  const run =
    (operation) =>
    (file, options = {}) => {
      notes.length = 0;
      return site.run(operation, { files: [file], onNote, ...options });
    };
  const vms = () =>
    site
      .vms()
      .map(({ config }) => config.name)
      .sort();
  return {
    site,
    checkout,
    vms,
    apply: run('apply'),
    diff: run('diff'),
    remove: run('delete'),
    notes: () => notes.join('\n'),
  };
}

describe.concurrent('a set', () => {
  const prod = { set: 'prod', prune: true };

  test('is pruned from any checkout and from text, as diff shows', async () => {
    const { site, checkout, vms, apply, diff } = await repository();
    const web = toYaml(poolOf('web', { replicas: 1, spec: small }));
    await apply(checkout(['a', 'b', 'c'], { web }), { set: 'prod' });
    await apply(checkout(['other']), { set: 'staging', prune: true });

    const second = checkout(['a', 'b']);
    expect(await diff(second, { set: 'prod' })).toMatchObject([
      { kind: 'machine', name: 'c', action: 'deleted' },
      { kind: 'pool', name: 'web', action: 'deleted' },
    ]);
    await apply(second, prod);
    expect(vms()).toEqual(['a', 'b', 'other']);

    await site.run('replace', { names: ['b'], files: [second] });
    await apply({ name: 'all', text: toYaml([machine('a')]) }, prod);
    expect(vms()).toEqual(['a', 'other']);
  });

  test('does not lose what has moved, what is cut short, or anything to a wrong name', async () => {
    const { site, checkout, vms, apply, remove, notes } = await repository();
    await apply(checkout(['a', 'b', 'moved']), prod);
    await apply(checkout(['moved']), { set: 'staging', prune: true });
    expect(notes()).toContain('takes moved out of the set prod, and into staging');

    for (const cut of [checkout([]), checkout(['a'], { b: '' })]) {
      await apply(cut, prod);
      expect(notes()).toMatch(/b (is|are) not pruned: .* cut short/);
    }
    await expect(apply(checkout(['stranger']), prod)).rejects.toThrow('would delete all of the set (a, b)');
    await expect(apply(checkout(['a']), { set: 'staging', prune: true })).rejects.toThrow('all of the set (moved)');
    await expect(apply(checkout(['a']), { ...prod, set: '' })).rejects.toThrow('not a valid name for a set');
    await expect(remove(checkout(['moved']), { set: 'prod' })).rejects.toThrow('moved is in the set staging');
    await apply(checkout(['a']), { ...prod, set: 'prdo' });
    expect(notes()).toContain('b is not pruned: last applied with --set prod');
    expect(vms()).toEqual(['a', 'b', 'moved']);
    await apply(checkout(['far']), { ...prod, namespace: `${site.namespace}-b` });

    await apply(checkout(['a']), prod);
    expect(vms()).toEqual(['a', 'far', 'moved']);
  });
});

test.concurrent('with no set, what --prune leaves is named, with the reason', async () => {
  const { checkout, vms, apply, diff, notes } = await repository();
  const first = checkout(['a', 'gone'], { two: toYaml([machine('b'), machine('c')]) });
  await apply(first);
  rmSync(join(first, 'gone.yaml'));
  const two = toYaml([machine('b')]);
  writeFileSync(join(first, 'two.yaml'), two);

  expect(await diff(first)).toMatchObject([{ name: 'c', action: 'deleted' }]);
  expect(notes()).toContain(`gone is not pruned: last applied from ${first}/gone.yaml`);
  await apply(checkout(['a'], { two }), { prune: true });
  expect(notes()).toContain(`c is not pruned: last applied from ${first}/two.yaml`);
  expect(vms()).toEqual(['a', 'b', 'c', 'gone']);
});

test.concurrent(
  '--env brings secrets to the guest and to Proxmox, and shows them nowhere',
  async ({ onTestFinished }) => {
    const { site } = await repository();
    const cli = createCli(lab.env);
    onTestFinished(() => cli.dispose());
    const spec = { hardware: { cpu: '${CPU}' }, cloudInit: { user: { runcmd: ['${KEY}', 'ls $${HOME}'] } } };
    const input = `${site.manifest({}).replace(site.credentials.secret, '${TOKEN}')}---\n${toYaml([machine('a', spec)])}`;
    const KEY = `*${SECRET_MARK}: "a" # \${CPU}\n  b\n`;
    const env = { TOKEN: site.credentials.secret, CPU: '3', KEY };
    const run = (command, env, ...more) =>
      cli.run([command, '-f', '-', '--env', '--set', 'prod', '-n', site.namespace, ...more], { input, env });

    expect(await run('apply', { CPU: '3', KEY })).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^error: stdin:7: needs the variable TOKEN/),
    });
    expect(await run('apply', env)).toMatchObject({ code: 0 });
    expect(Number(site.vm('a').config.cores)).toBe(3);
    expect(site.seed('a')['user-data'].toString()).toContain(`${JSON.stringify(KEY)}\n  - "ls \${HOME}"`);
    expect(await run('diff', { ...env, KEY: `${KEY}2` })).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('cloudInit'),
    });
    const literal = input
      .replace('${TOKEN}', site.credentials.secret)
      .replace('${CPU}', '3')
      .replace('- ${KEY}', '- echo ${KEY}');
    expect(await cli.run(['replace', 'a', '-f', '-', '--yes', '-n', site.namespace], { input: literal })).toMatchObject(
      {
        code: 2,
        stderr: expect.stringContaining('last applied with --env, and would now keep ${KEY} unfilled'),
      },
    );
    expect(await run('delete', env, '--yes')).toMatchObject({ code: 0 });
    lab.output.push(...cli.transcript);
  },
);

auditLab(lab);
