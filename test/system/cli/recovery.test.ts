import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { createCli } from '../../support/cli.ts';
import { IMAGE_URL, labManifest, leftovers, vmNamed } from '../../support/manifests.ts';
import { isMarking, withoutInstallation } from '../../support/marks.ts';
import { shellLinesOf } from '../../support/pveum.ts';
import { simulatorForTest } from '../../support/simulator.ts';

const cli = createCli();
afterAll(() => cli.dispose());

async function run(line: string, code = 0) {
  const result = await cli.run(line.replace(/^slipway /, '').split(' '));
  expect(result.code, `${line}\n${result.stdout}${result.stderr}`).toBe(code);
  return result;
}

const orphans = async (line: string, code = 0) => JSON.parse((await run(`${line} -o json`, code)).stdout);
const uuidOf = (simulator, name: string) => vmNamed(simulator, name).config.smbios1.replace('uuid=', '');

test('docs/recovery.md leads from a lost database to the same VMs', async () => {
  const [down, look, adopt, lookAgain, remove] = shellLinesOf(readFileSync('docs/recovery.md', 'utf8'));
  const simulator = await simulatorForTest({ guests: [{ vmid: 500, name: 'bystander', status: 'stopped' }] });
  const untouched = leftovers(simulator);
  cli.write('before.yaml', labManifest(simulator, { a: {}, b: {}, dropped: {} }));
  cli.write('machines.yaml', labManifest(simulator, { a: {}, b: {} }));
  await run('apply -f before.yaml');
  const built = simulator.state().guests;
  const [a, b, dropped] = ['a', 'b', 'dropped'].map((name) => uuidOf(simulator, name));
  const before = simulator.requests.length;

  await run(down);
  renameSync(join(cli.home, 'service'), join(cli.folder, 'damaged'));
  const vms = (await orphans(look)).items.filter(({ kind }) => kind !== 'image');
  expect(Object.fromEntries(vms.map(({ uuid, machine }) => [uuid, machine]))).toEqual({
    [a]: 'default/a',
    [b]: 'default/b',
    [dropped]: null,
  });
  expect((await run('apply -f machines.yaml', 1)).stderr).toContain('AlreadyExists');

  await run(adopt);
  expect(await cli.get('machines', 'a')).toMatchObject([{ phase: 'Running', providerID: `proxmox://${a}` }]);
  expect((await orphans(lookAgain)).items).toMatchObject([{ uuid: dropped, kind: 'vm', running: true }]);
  const refusal = await run(`${remove.replace('UUID', dropped)} ${a}`, 2);
  expect(refusal.stderr).toMatch(/is not the UUID of an orphan.*\n.*is running/);
  const writes = simulator.requests.slice(before).filter(({ method }) => method !== 'GET');
  expect(writes.map(isMarking)).toEqual([true, true]);
  expect(simulator.state().guests.map(withoutInstallation)).toEqual(built.map(withoutInstallation));

  await simulator.stopGuest(vmNamed(simulator, 'dropped').vmid);
  expect((await run(remove.replace('UUID', dropped))).stderr).toMatch(
    /dropped +pve\d +\d+ +scsi0 +\d+G.*another installation/s,
  );
  await run('delete -f machines.yaml --yes');
  expect(leftovers(simulator)).toEqual(untouched);
});

test('what a forgotten machine leaves is listed, unless it cannot be read, and can all be deleted', async () => {
  const simulator = await simulatorForTest({
    storages: [
      { name: 'nas', type: 'nfs', content: ['iso', 'import'] },
      { name: 'local-lvm', type: 'lvmthin' },
    ],
  });
  const spec = { node: 'pve2', image: { url: IMAGE_URL, cache: 'template' } };
  const file = `-f ${cli.write('cached.yaml', labManifest(simulator, { web: spec }))} -n cached`;
  await run(`apply ${file}`);
  expect(await orphans(`orphans ${file}`)).toEqual({ items: [], unchecked: [] });

  await run('delete web -n cached --forget --yes');
  expect(vmNamed(simulator, 'web').status).toBe('running');

  // The seed is on shared storage, and in the drive of a VM that cannot be read.
  simulator.setNodeOnline('pve2', false);
  expect(await orphans(`orphans ${file}`, 1)).toMatchObject({
    items: [{ kind: 'image' }],
    unchecked: [expect.stringContaining('pve2 is offline')],
  });
  simulator.setNodeOnline('pve2', true);

  await simulator.removeGuest(vmNamed(simulator, 'web').vmid);
  const { items } = await orphans(`orphans ${file}`);
  expect(items.map(({ kind }) => kind)).toEqual(['seed', 'template', 'image']);
  await run(`orphans ${file} --delete ${items.map(({ uuid }) => uuid).join(' ')}`);
  expect(simulator.state()).toMatchObject({ guests: [], volumes: [] });
});
