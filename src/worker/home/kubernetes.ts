// A KubernetesCluster's keys and settings among the home's Secrets, and its backups under `<home>/backups/<namespace>/<name>`.
import { X509Certificate } from 'node:crypto';
import { constants, createReadStream, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { copyFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import type { SecretData } from '../../core/connection.ts';
import { notApplied } from '../../core/grants.ts';
import type { Door } from '../../core/kubernetes/autoscaler.ts';
import { backupSchema, expiredAmong, type Backup } from '../../core/kubernetes/backups.ts';
import { KEY_NAMES, textIn, type BackupOrder, type ClusterHome } from '../../core/kubernetes/home.ts';
import { keysOf, settingsOf, type ClusterName } from '../../core/kubernetes/node.ts';
import { settingsSchema, type Settings } from '../../core/kubernetes/spec.ts';
import type { MachineSpec, VmSpec } from '../../core/machine/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import { parseJson } from '../../core/schema.ts';
import { ABOUT, inDraftFolder, KEYS, pack, SNAPSHOT, unpack, type Unpacked } from './archive.ts';
import { FileGrants } from './file-grants.ts';
import type { FileSecrets } from './file-secrets.ts';
import { DRAFT_PREFIX, makePrivateFolder, PRIVATE_FILE, replaceFile, unlessMissing } from './folder.ts';
import { readDoor } from './server.ts';

const authorityOf = (keys: SecretData): string => new X509Certificate(textIn(keys, 'ca.crt')).fingerprint256;

/** What a backup that was killed has left is removed after so long. */
const DRAFTS_LAST_MS = 24 * 3_600_000;

export class FileClusterHome implements ClusterHome {
  readonly #secrets: FileSecrets;
  readonly #backups: string;

  constructor(secrets: FileSecrets) {
    this.#secrets = secrets;
    this.#backups = join(dirname(secrets.folder), 'backups');
  }

  keysOf(cluster: ClusterName): SecretData {
    const keys = this.#secrets.readSync(keysOf(cluster));
    if (keys) return keys;
    throw new ReasonError(
      'KeysMissing',
      `This home lacks the keys of kubernetes/${cluster.name}. ${restoreKeys(cluster)}`,
    );
  }

  settingsOf(cluster: ClusterName): Settings {
    return settingsSchema.parse(this.#applied(cluster, 'settings'));
  }

  addonsOf(cluster: ClusterName): object[] {
    return this.#applied(cluster, 'addons') as object[];
  }

  requireApplied(vm: VmSpec): void {
    if (new FileGrants(this.#secrets).allowsNode(vm)) return;
    throw notApplied(
      'A node with this image and cloudInit was not applied, so it gets no key or token',
      'Apply the KubernetesCluster again.',
    );
  }

  door(): Door | undefined {
    return readDoor(dirname(this.#secrets.folder));
  }

  hasRun(cluster: ClusterName): boolean {
    return !!this.#secrets.readSync(keysOf(cluster)) && this.backupsOf(cluster).length > 0;
  }

  async establish(
    cluster: ClusterName,
    { keys, settings, templates }: { keys: SecretData; settings: SecretData; templates: MachineSpec[] },
  ): Promise<void> {
    try {
      await this.#secrets.write(settingsOf(cluster), settings);
      new FileGrants(this.#secrets).record({ connections: [], machines: templates });
      await this.#secrets.write(keysOf(cluster), keys);
    } catch (error) {
      const message = `This worker cannot store the cluster's keys in ${this.#secrets.folder} (${(error as NodeJS.ErrnoException).code}). Use \`slipway apply\`.`;
      throw new ReasonError('KeysMissing', message);
    }
  }

  backupsOf(cluster: ClusterName): Backup[] {
    const authority = authorityOf(this.keysOf(cluster));
    return this.listBackups(cluster).filter((backup) => backup.authority === authority);
  }

  /** Newest first, with those of clusters that are gone. */
  listBackups(where: Partial<ClusterName> = {}): Backup[] {
    const below = (folder: string, only?: string): string[] =>
      namesIn(folder).flatMap((name) =>
        (only ?? name) === name && !name.startsWith(DRAFT_PREFIX) ? join(folder, name) : [],
      );
    const files = below(this.#backups, where.namespace)
      .flatMap((namespace) => below(namespace, where.name))
      .flatMap((cluster) => below(cluster));
    return files
      .filter((file) => file.endsWith('.json') && existsSync(file.replace(/json$/, 'tar.gz')))
      .flatMap((file) => backupSchema.safeParse(parseJson(readFileSync(file, 'utf8'))).data ?? [])
      .sort((a, b) => b.takenAt.localeCompare(a.takenAt));
  }

  fileOf({ namespace, cluster, name }: Pick<Backup, 'namespace' | 'cluster' | 'name'>, extension = 'tar.gz'): string {
    return join(this.#backups, namespace, cluster, `${name}.${extension}`);
  }

  async saveBackup(
    cluster: ClusterName,
    snapshot: AsyncIterable<Uint8Array>,
    { keep, ...about }: BackupOrder & Pick<Backup, 'lastServer'>,
  ): Promise<Backup> {
    const [keys, parent] = [this.keysOf(cluster), join(this.#backups, cluster.namespace, cluster.name)];
    const save = async (folder: string): Promise<Backup> => {
      const takenAt = new Date().toISOString();
      await writeFile(join(folder, SNAPSHOT), snapshot, PRIVATE_FILE);
      const backup: Backup = {
        ...{ name: this.#freeName(cluster, takenAt), namespace: cluster.namespace, cluster: cluster.name, takenAt },
        ...{ ...about, authority: authorityOf(keys), bytes: statSync(join(folder, SNAPSHOT)).size },
      };
      makePrivateFolder(join(folder, KEYS));
      for (const name of KEY_NAMES) await writeFile(join(folder, KEYS, name), keys[name] ?? '', PRIVATE_FILE);
      await writeFile(join(folder, ABOUT), JSON.stringify(backup), PRIVATE_FILE);
      const file = join(folder, 'archive');
      await pack(folder, file);
      // It counts only once it has been read back as a restore would read it.
      await unpack(file, folder, () => this.#keep(backup, file));
      return backup;
    };
    const backup = await inDraftFolder(parent, save).catch((error: Error) => {
      throw new ReasonError('BackupFailed', `No backup could be written to ${parent}: ${error.message}`);
    });
    await this.#removeExpired(parent, expiredAmong(this.listBackups(cluster), backup, keep));
    return backup;
  }

  readSnapshot(cluster: ClusterName, name: string): Promise<Uint8Array> {
    const backup = this.backupsOf(cluster).find((one) => one.name === name);
    if (!backup)
      throw new ReasonError('BackupFailed', `This cluster has no backup ${name}. \`slipway get backups\` lists them.`);
    return this.readArchive(this.fileOf(backup), ({ snapshot }) =>
      buffer(createReadStream(snapshot).pipe(createGzip({ level: 1 }))),
    );
  }

  readArchive<T>(file: string, work: (content: Unpacked) => Promise<T>): Promise<T> {
    return unpack(file, this.#backups, work);
  }

  /** Takes a checked file into the home, with its keys unless the cluster has some. Those must be the same. */
  async importArchive(cluster: ClusterName, file: string, { backup: given, keys }: Unpacked): Promise<Backup> {
    const present = this.#secrets.readSync(keysOf(cluster));
    if (present && authorityOf(present) !== authorityOf(keys)) {
      const message = `${given.name} is of another cluster than the kubernetes/${cluster.name} of this home, with other keys. Delete that cluster first, or choose another backup.`;
      throw new ReasonError('BackupFailed', message);
    }
    // As a person's own, so that no schedule removes it.
    const backup: Backup = { ...given, namespace: cluster.namespace, cause: 'request' };
    if (!existsSync(this.fileOf(backup, 'json')))
      await inDraftFolder(dirname(this.fileOf(backup)), async (folder) => {
        await copyFile(file, join(folder, 'archive'), constants.COPYFILE_FICLONE);
        await this.#keep(backup, join(folder, 'archive'));
      });
    // After the backup, which is what keeps these keys from founding an empty cluster.
    new FileGrants(this.#secrets).markIfNew();
    await this.#secrets.create(keysOf(cluster), keys);
    return backup;
  }

  async #keep(backup: Backup, file: string): Promise<void> {
    await rename(file, this.fileOf(backup));
    replaceFile(this.fileOf(backup, 'json'), JSON.stringify(backup));
  }

  #freeName({ namespace, name: cluster }: ClusterName, takenAt: string): string {
    const stem = `${cluster}-${takenAt.slice(0, 19).replace(/[-:]/g, '').replace('T', '-')}`;
    for (let number = 1; ; number++) {
      const name = number > 1 ? `${stem}-${number}` : stem;
      if (!existsSync(this.fileOf({ namespace, cluster, name }))) return name;
    }
  }

  async #removeExpired(parent: string, backups: Backup[]): Promise<void> {
    const drafts = namesIn(parent)
      .filter((name) => name.startsWith(DRAFT_PREFIX))
      .map((name) => join(parent, name))
      .filter((path) => (unlessMissing(() => statSync(path).mtimeMs) ?? Infinity) < Date.now() - DRAFTS_LAST_MS);
    const files = backups.flatMap((backup) => [this.fileOf(backup), this.fileOf(backup, 'json')]);
    for (const path of [...files, ...drafts]) await rm(path, { recursive: true, force: true });
  }

  #applied(cluster: ClusterName, key: string): unknown {
    const data = this.#secrets.readSync(settingsOf(cluster));
    if (data) return JSON.parse(textIn(data, key));
    throw notApplied(`kubernetes/${cluster.name} was not applied with this home`, 'Apply its file.');
  }
}

export const restoreKeys = ({ namespace, name }: ClusterName): string =>
  `Take them from a backup, with \`slipway restore ${name}${namespace === 'default' ? '' : ` -n ${namespace}`} --from FILE --keys-only\`.`;

/** None for what is no folder. */
const namesIn = (folder: string): string[] =>
  statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(folder) : [];
