import type { Connection, SecretData, SecretKeyRef, SecretReader, SecretRef } from '../../core/connection.ts';
import {
  connectionNotApplied,
  notApplied,
  type AppliedSecrets,
  type Destination,
  type Grants,
} from '../../core/grants.ts';
import { publishedNameOf, type UrlImage } from '../../core/image.ts';
import type { Bootstrap } from '../../core/machine/spec.ts';

/** It reads a Secret before its grants, since `apply` writes them in the other order. */
export class GuardedSecrets implements AppliedSecrets {
  readonly #secrets: SecretReader;
  readonly #grants: Grants;

  constructor(secrets: SecretReader, grants: Grants) {
    this.#secrets = secrets;
    this.#grants = grants;
  }

  async credentials(asked: Connection): Promise<{ connection: Connection; data: SecretData } | undefined> {
    const data = await this.#secrets.read(asked.credentials);
    if (!data) return undefined;
    const connection = await this.#grants.connectionFor(asked, data);
    if (connection) return { connection, data };
    throw connectionNotApplied(asked);
  }

  async forSeed(ref: Bootstrap, to?: Destination): Promise<SecretData | undefined> {
    const data = await this.#secrets.read(ref);
    if (!data || (await this.#grants.allowsInSeed(ref, data, to))) return data;
    throw notApplied(
      `The key "${ref.key}" of ${nameOf(ref)} was not applied as data to boot with, so no seed gets it`,
      'Apply the manifest that names it again.',
    );
  }

  async asKubeconfig(ref: SecretKeyRef): Promise<SecretData | undefined> {
    const data = await this.#secrets.read(ref);
    if (!data || (await this.#grants.allowsAsKubeconfig(ref))) return data;
    throw notApplied(`${nameOf(ref)} was not applied as a kubeconfig`, 'Apply the pool, or its Worker, again.');
  }

  kubeconfigsIn(namespace: string): string[] {
    return this.#grants.kubeconfigsIn?.(namespace) ?? [];
  }

  requireImageFile(image: UrlImage): void {
    if (this.#grants.allowsImageFile(image)) return;
    throw notApplied(
      `The file ${publishedNameOf(image.url)} was not applied as an image with this checksum, so it is not read`,
      'Apply the manifest that names it in image.file again.',
    );
  }
}

const nameOf = ({ kind, namespace, name }: SecretRef): string => `${kind ?? 'Secret'} ${namespace}/${name}`;
