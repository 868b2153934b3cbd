import { createHash, randomBytes } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { expiredAmong } from '../../../src/core/kubernetes/backups.ts';
import { keysOf } from '../../../src/core/kubernetes/node.ts';
import { newKeys } from '../../../src/kubernetes/kubeadm/keys.ts';
import { FileSecrets } from '../../../src/worker/home/file-secrets.ts';
import { FileClusterHome } from '../../../src/worker/home/kubernetes.ts';
import { NETWORK } from './clusters.ts';

const prod = { namespace: 'default', name: 'prod' };
const database = randomBytes(8192);
/** As etcd streams it: the database, and then its SHA-256. */
const snapshot = Buffer.concat([database, createHash('sha256').update(database).digest()]);

let keys, folder: string, home: FileClusterHome;

async function homeWith(name: string, held?) {
  const secrets = new FileSecrets(join(folder, name));
  if (held) await secrets.write(keysOf(prod), held);
  return new FileClusterHome(secrets);
}
const save = (order = {}, bytes = snapshot) =>
  home.saveBackup(prod, Readable.from([bytes]), {
    ...{ cause: 'schedule', version: 'v1.34.3', keep: 7, lastServer: 3 },
    ...order,
  });
const bringInto = (other: FileClusterHome, file: string) =>
  other.readArchive(file, (content) => other.importArchive(prod, file, content));
const stored = () => readdirSync(join(folder, 'home/backups/default/prod'));

beforeAll(async () => {
  keys = await newKeys('prod', NETWORK);
});
beforeEach(async () => {
  folder = mkdtempSync(join(tmpdir(), 'slipway-backups-'));
  home = await homeWith('home', keys);
});
afterEach(() => rmSync(folder, { recursive: true }));

test.each([
  { name: 'the oldest beyond the count go', all: ['schedule', 'schedule', 'schedule', 'schedule'], want: [2, 3] },
  { name: 'none goes within the count', all: ['schedule', 'schedule'], want: [] },
  { name: 'a schedule leaves those of an upgrade', all: ['schedule', 'upgrade', 'schedule', 'upgrade'], want: [] },
  { name: 'none goes that a person asked for', all: ['request', 'request', 'request'], want: [] },
  { name: 'none goes of an earlier cluster of its name', all: ['schedule', 'schedule', 'schedule'], old: 2, want: [] },
])('with two to keep, $name', ({ all, old, want }) => {
  const backups = all.map((cause, name) => ({ name, cause, authority: name === old ? 'earlier' : 'present' }));
  expect(expiredAmong(backups, backups[0], 2).map(({ name }) => name)).toEqual(want);
});

test('a backup gives its snapshot back, and only its owner can read it', async () => {
  const backup = await save();
  expect(gunzipSync(await home.readSnapshot(prod, backup.name))).toEqual(snapshot);
  expect(statSync(home.fileOf(backup)).mode & 0o777).toBe(0o600);
});

test('pruning removes the files of the oldest', async () => {
  await save();
  const { name } = await save({ keep: 1 });
  expect(stored().sort()).toEqual([`${name}.json`, `${name}.tar.gz`]);
});

test('a snapshot that was cut off is not kept, and costs no earlier backup', async () => {
  const earlier = await save();
  await expect(save({ keep: 1 }, snapshot.subarray(0, 4096))).rejects.toMatchObject({ reason: 'BackupFailed' });
  expect(home.backupsOf(prod)).toEqual([earlier]);
  expect(stored()).toHaveLength(2);
});

function withChangedSnapshot(archive: Buffer) {
  const tar = gunzipSync(archive);
  tar[tar.indexOf(database)] ^= 1;
  return gzipSync(tar);
}

test.each([
  { name: 'is empty', damage: () => '' },
  { name: 'is text', damage: () => 'apiVersion: v1\n' },
  { name: 'was cut off', damage: (archive) => archive.subarray(0, archive.length - 500) },
  { name: 'has one wrong bit in its snapshot', damage: withChangedSnapshot },
])('an archive that $name is refused, and gives a new home nothing', async ({ damage }) => {
  const file = join(folder, 'copy.tar.gz');
  writeFileSync(file, damage(readFileSync(home.fileOf(await save()))));
  const other = await homeWith('new');
  await expect(bringInto(other, file)).rejects.toThrow(`${file} is no whole backup`);
  expect(() => other.keysOf(prod)).toThrow('--keys-only');
  expect(readdirSync(join(folder, 'new/backups'))).toEqual([]);
});

test('an archive gives a new home the same keys, and tells it that the cluster has run', async () => {
  const other = await homeWith('new');
  await bringInto(other, home.fileOf(await save()));
  expect(other.keysOf(prod)).toEqual(keys);
  expect(other.hasRun(prod)).toBe(true);
});

test("an archive never replaces another cluster's keys", async () => {
  const own = await newKeys('prod', NETWORK);
  const other = await homeWith('other', own);
  await expect(bringInto(other, home.fileOf(await save()))).rejects.toThrow('is of another cluster');
  expect(other.keysOf(prod)).toEqual(own);
});
