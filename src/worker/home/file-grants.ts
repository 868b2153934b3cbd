// What `apply` has allowed. It lies in the secrets folder, since workers have only that. A Secret's grants lie in its
// own folder, so that they go with it. Each grant is a file, so that commands that run at once lose none.
import { createHash } from 'node:crypto';
import { accessSync, constants, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import {
  connectionSchema,
  sharesEndpoint,
  type Connection,
  type SecretData,
  type SecretKeyRef,
  type SecretRef,
} from '../../core/connection.ts';
import { canonicalJson } from '../../core/digest.ts';
import type { Grants } from '../../core/grants.ts';
import { resolve, type UrlImage } from '../../core/image.ts';
import { KEYS_SUFFIX, settingsOf } from '../../core/kubernetes/node.ts';
import type { Bootstrap, MachineSpec, VmSpec } from '../../core/machine/spec.ts';
import { parseJson } from '../../core/schema.ts';
import { isKubeconfig, KUBECONFIG_SUFFIX } from '../../manifests/secrets.ts';
import type { FileSecrets } from './file-secrets.ts';
import { createFileOnce, DRAFT_PREFIX, hasCode, makePrivateFolder, replaceFile, unlessMissing } from './folder.ts';

/** No key of a Secret starts like these. */
const CONNECTIONS = `${DRAFT_PREFIX}grant-connections-`;
const SEED = `${DRAFT_PREFIX}grant-seed-`;

const ownerSchema = z.object({ kind: z.enum(['cluster', 'worker']), namespace: z.string(), name: z.string() });
const connectionsSchema = z.object({
  owner: ownerSchema,
  current: z.array(connectionSchema),
  /** Hashes of those that `current` has replaced. */
  former: z.array(z.string()),
});

/** The object that names a connection. */
export type Owner = z.infer<typeof ownerSchema>;
type Connections = z.infer<typeof connectionsSchema>;

export interface ConnectionUse {
  owner: Owner;
  connection: Connection;
  /** It has been replaced already. */
  isFormer?: boolean;
}

/** What some manifests ask for. */
export interface Uses {
  connections: ConnectionUse[];
  machines: MachineSpec[];
}

export class FileGrants implements Grants {
  readonly #secrets: FileSecrets;
  readonly #folder: string;
  /** Exists once the home has grants for all that earlier releases applied. */
  readonly #mark: string;
  /** The files of a migration that could not be written, by path. They count until another process migrates. */
  #unwritten = new Map<string, string>();

  constructor(secrets: FileSecrets) {
    this.#secrets = secrets;
    this.#folder = join(secrets.folder, '_grants');
    this.#mark = join(this.#folder, 'migrated');
  }

  applied(secret: SecretRef): Connection[] {
    return [...this.#connectionsOf(secret).values()].flatMap(({ current }) => current);
  }

  /** Work that holds a replaced connection goes on over the new one, and the old one gets nothing more. */
  connectionFor(asked: Connection): Promise<Connection | undefined> {
    const hash = hashOf(asked);
    const grants = [...this.#connectionsOf(asked.credentials).values()];
    if (grants.some(({ current }) => current.some((one) => hashOf(one) === hash))) return Promise.resolve(asked);
    const successors = grants.filter(({ former }) => former.includes(hash)).flatMap(({ current }) => current);
    const isOnly = new Set(successors.map(hashOf)).size === 1;
    return Promise.resolve(successors.find((one) => isOnly || sharesEndpoint(one, asked)));
  }

  /** `provision` may name a Secret that was applied by itself, so plain bootstrap data needs no grant. */
  allowsInSeed(ref: Bootstrap, data: SecretData): Promise<boolean> {
    const isPlain = ref.key === 'value' && !isKubeconfig(ref, data);
    const needsNoGrant = !ref.placeholders && (isPlain || ref.name.endsWith('_cloud-init'));
    return Promise.resolve(needsNoGrant || this.#has(this.#seedPath(ref)));
  }

  /** It holds its own server's address, so it can go nowhere else. */
  allowsAsKubeconfig({ name, key }: SecretKeyRef): Promise<boolean> {
    return Promise.resolve(
      key === 'value' ? name.endsWith(KUBECONFIG_SUFFIX) : key === 'kubeconfig' && name.endsWith(KEYS_SUFFIX),
    );
  }

  kubeconfigsIn(namespace: string): string[] {
    const named = this.#secrets.list().filter((ref) => ref.namespace === namespace && !ref.kind);
    return named.filter((ref) => isKubeconfig(ref, this.#secrets.readSync(ref) ?? {})).map(({ name }) => name);
  }

  /** Whatever runs on a node can read the keys or the token in its seed. */
  allowsNode(vm: VmSpec): boolean {
    return this.#nodePaths(vm).some((path) => this.#has(path));
  }

  /** The checksum is part of the grant, so another file at the same path is never uploaded. */
  allowsImageFile(image: UrlImage): boolean {
    return this.#has(this.#imagePath(image));
  }

  /** An owner's connections take the place of those that it had. A Secret that is not stored gets no grant. */
  record(uses: Uses): void {
    for (const [path, text] of this.#filesFor(uses)) {
      if (unlessMissing(() => readFileSync(path, 'utf8')) !== text) unlessMissing(() => replaceFile(path, text));
    }
  }

  /** Takes back a Secret's connections, apart from those whose owner is to be kept. */
  revoke(secret: SecretRef, keeps: (owner: Owner) => boolean): void {
    for (const [path, { owner }] of this.#connectionsOf(secret)) if (!keeps(owner)) rmSync(path, { force: true });
  }

  /** Whether the home has Secrets that a release before 0.3.0 stored, and no grants for them yet. */
  needsMigration(): boolean {
    return !existsSync(this.#mark) && this.#secrets.list().length > 0;
  }

  /** Call it before a Secret is stored, so that a new home is never taken for an old one. */
  markIfNew(): void {
    if (!existsSync(this.#mark) && !this.needsMigration()) this.migrate({ connections: [], machines: [] });
  }

  /** Grants what earlier releases applied. False if the folder is read-only, so that only this process knows. */
  migrate(uses: Uses): boolean {
    if (existsSync(this.#mark)) return true;
    const files = this.#filesFor(uses);
    try {
      // On a read-only mount, a recursive mkdir fails with ENOENT, which would hide the cause.
      unlessMissing(() => accessSync(this.#secrets.folder, constants.W_OK));
      makePrivateFolder(this.#folder);
      for (const [path, text] of [...files, [this.#mark, ''] as const]) unlessMissing(() => createFileOnce(path, text));
      return true;
    } catch (error) {
      if (!hasCode(error, 'EROFS', 'EACCES', 'EPERM')) throw error;
      this.#unwritten = files;
      return false;
    }
  }

  #filesFor({ connections, machines }: Uses): Map<string, string> {
    const files = new Map<string, string>();
    const pathOf = ({ owner, connection }: ConnectionUse): string =>
      join(this.#secrets.folderOf(connection.credentials), CONNECTIONS + hashOf(owner));
    for (const use of connections) {
      const path = pathOf(use);
      if (use.isFormer || files.has(path)) continue;
      const own = connections.filter((other) => pathOf(other) === path);
      const current = new Map(own.flatMap((one) => (one.isFormer ? [] : [[hashOf(one.connection), one.connection]])));
      const before = this.#connectionsOf(use.connection.credentials).get(path);
      const all = [...(before?.current ?? []), ...own.map(({ connection }) => connection)].map(hashOf);
      const former = [...new Set([...(before?.former ?? []), ...all])].filter((hash) => !current.has(hash));
      const grant: Connections = { owner: use.owner, current: [...current.values()], former };
      files.set(path, JSON.stringify(grant));
    }
    for (const spec of machines) {
      const { bootstrap, image } = spec.vm;
      for (const path of this.#nodePaths(spec.vm)) files.set(path, '');
      if (bootstrap) files.set(this.#seedPath(bootstrap), canonicalJson(bootstrap));
      if ('file' in image && spec.imageFileUrl)
        files.set(this.#imagePath(resolve(spec) as UrlImage), spec.imageFileUrl);
    }
    return files;
  }

  /** By path. A damaged file grants nothing, and the next `apply` writes it anew. */
  #connectionsOf(secret: SecretRef): Map<string, Connections> {
    const folder = this.#secrets.folderOf(secret);
    const paths = (unlessMissing(() => readdirSync(folder)) ?? []).map((name) => join(folder, name));
    const unwritten = this.#stillUnwritten();
    const grants = [...paths, ...[...unwritten.keys()].filter((path) => dirname(path) === folder)]
      .filter((path) => path.startsWith(join(folder, CONNECTIONS)))
      .flatMap((path) => {
        const json = unwritten.get(path) ?? unlessMissing(() => readFileSync(path, 'utf8')) ?? '';
        const grant = connectionsSchema.safeParse(parseJson(json)).data;
        return grant ? [[path, grant] as const] : [];
      });
    return new Map(grants);
  }

  #has(path: string): boolean {
    return existsSync(path) || this.#stillUnwritten().has(path);
  }

  #stillUnwritten(): Map<string, string> {
    if (this.#unwritten.size > 0 && existsSync(this.#mark)) this.#unwritten.clear();
    return this.#unwritten;
  }

  #seedPath(ref: Bootstrap): string {
    return join(this.#secrets.folderOf(ref), SEED + hashOf(ref));
  }

  #nodePaths({ image, cloudInit, kubeadm }: VmSpec): string[] {
    return kubeadm?.joins
      ? [join(this.#secrets.folderOf(settingsOf(kubeadm.joins)), SEED + hashOf([image, cloudInit, kubeadm]))]
      : [];
  }

  #imagePath({ url, checksum, checksumType }: UrlImage): string {
    return join(this.#folder, `image-${hashOf([url, checksum, checksumType])}`);
  }
}

/** Not `digestOf`, for which a collision can be found. */
const hashOf = (value: unknown): string => createHash('sha256').update(canonicalJson(value)).digest('hex');
