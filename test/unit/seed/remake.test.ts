import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fateOfSeed } from '../../../src/core/seed/remake.ts';
import { checkOf } from '../../../src/core/seed/use.ts';
import { FileSeeds } from '../../../src/worker/home/kept-seeds.ts';

const dataOf = (text: string) => ({ bootstrap: { data: Buffer.from(text) } });
const TALOS = dataOf('version: v1alpha1\n');
const CLOUD = dataOf('#cloud-config\nruncmd: [join]\n');
const plain = { network: { ipConfig: {} }, hardware: { extraNetworkDevices: [] }, options: {}, bootstrap: {} };
const edited = { seedCheck: 'else' };
const [everyBoot, firstBoot] = [{ seedUse: 'everyBoot' }, { seedUse: 'firstBoot' }];

test.each([
  { name: 'unchanged data', data: TALOS, claim: { ...everyBoot, seedCheck: checkOf(TALOS) }, want: 'remake' },
  { name: "Talos' edited data", data: TALOS, claim: { ...everyBoot, ...edited }, want: 'at every boot' },
  { name: "Talos' deleted data", claim: { ...everyBoot, ...edited }, want: 'at every boot' },
  { name: "Talos' data that became cloud-config", data: CLOUD, claim: { ...everyBoot, ...edited }, want: 'every boot' },
  { name: "Talos' edited data, from an earlier release", data: TALOS, claim: edited, want: 'no longer give' },
  { name: 'deleted data, from an earlier release', claim: edited, want: 'may need its seed' },
  { name: 'edited cloud-config, from an earlier release', data: CLOUD, claim: edited, isUp: false, want: 'drop' },
  { name: "Talos' data after a lost home", data: TALOS, claim: { adopted: true }, want: 'not known to give' },
  { name: 'cloud-config after a lost home', data: CLOUD, claim: { adopted: true }, want: 'remake' },
  {
    name: 'no data, after a takeover',
    data: {},
    vm: { bootstrap: undefined },
    claim: { adopted: true },
    want: 'known',
  },
  { name: 'no data, from an earlier release', data: {}, vm: { bootstrap: undefined }, claim: {}, want: 'remake' },
  { name: 'edited cloud-config that was read', data: CLOUD, claim: { ...firstBoot, ...edited }, want: 'drop' },
  {
    name: 'the same, not read yet',
    data: CLOUD,
    claim: { ...firstBoot, ...edited },
    isUp: false,
    want: 'not have read',
  },
  {
    name: 'the same, kept on request',
    data: CLOUD,
    claim: { ...firstBoot, ...edited },
    ejectSeed: false,
    want: 'keeps',
  },
  {
    ...{ name: "Gardener's data, which needs a token", data: CLOUD, vm: { bootstrap: { placeholders: {} } } },
    ...{ claim: { ...firstBoot, seedCheck: checkOf(CLOUD) }, want: 'drop' },
  },
])('a seed with no copy, and $name: $want', async ({ data, vm, claim, ejectSeed, isUp = true, want }) => {
  const spec = { vm: { ...plain, ...vm }, ejectSeed };
  const move = { spec, claim: { ...claim, placement: { host: 'pve1', vmid: 100 } }, drive: 'scsi30' };
  const fate = fateOfSeed(move, data, () => Promise.resolve(isUp));
  if (want === 'remake' || want === 'drop') return expect(await fate).toBe(want);
  await expect(fate).rejects.toMatchObject({ reason: 'CannotMigrate', message: expect.stringContaining(want) });
});

describe('the copies in a home', () => {
  const vm = { uuid: '1b4e28ba-2fa1-41d2-883f-0016d3cca427', clusterId: 'one' };
  function newHome() {
    const home = mkdtempSync(join(tmpdir(), 'slipway-seeds-'));
    onTestFinished(() => rmSync(home, { recursive: true }));
    return { home, seeds: new FileSeeds(home) };
  }

  test('are given only for the cluster that they were written for', async () => {
    const { seeds } = newHome();
    await seeds.keep(vm, Buffer.from('first'));
    await seeds.keep(vm, Buffer.from('corrected'));
    expect(String(await seeds.read(vm))).toBe('corrected');
    for (const clusterId of ['another', undefined]) expect(await seeds.read({ ...vm, clusterId })).toBeUndefined();
  });

  test('take nothing but a UUID for a name', async () => {
    const { home, seeds } = newHome();
    await seeds.keep(vm, Buffer.from('seed'));
    await seeds.keep({ ...vm, uuid: '../secrets' }, Buffer.from('seed'));
    await seeds.drop('..');
    expect([readdirSync(home), seeds.has(vm)]).toEqual([['seeds'], true]);
  });

  test('name a folder that cannot be written, which then counts as empty', async () => {
    const { home, seeds } = newHome();
    writeFileSync(join(home, 'seeds'), '');
    await expect(seeds.keep(vm, Buffer.from('seed'))).rejects.toThrow(`${join(home, 'seeds')} cannot be used`);
    expect([await seeds.read(vm), await seeds.drop(vm.uuid)]).toEqual([undefined, undefined]);
  });
});
