// The ProxmoxClusters that were applied from files. They lie among the Secrets, since workers have that folder.
import { z } from 'zod';
import { STORABLE_NAME, type SecretRef } from '../../core/connection.ts';
import { digestOf } from '../../core/digest.ts';
import { clusterSpecSchema } from '../../core/machine/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import { schedulerSettingsSchema } from '../../core/scheduler/rules.ts';
import { parseJson, holds, text } from '../../core/schema.ts';
import { annotationsSchema } from '../../manifests/cluster-api/schemas/annotations.ts';
import type { NamedCluster } from '../../manifests/cluster-api/cluster.ts';
import type { FileSecrets } from './file-secrets.ts';

/** No Kubernetes name holds a `_`, so no Secret can be taken for one. */
const SUFFIX = '_cluster';
const KEY = 'cluster.json';

const schema: z.ZodType<NamedCluster> = z.object({
  ...{ namespace: text, objectName: text, spec: clusterSpecSchema },
  ...{ settings: schedulerSettingsSchema.optional(), annotations: annotationsSchema },
});

/** A label can give a cluster a name that no folder may have. */
const refOf = (namespace: string, name: string): SecretRef => ({
  namespace,
  name: `${STORABLE_NAME.test(name + SUFFIX) ? name : digestOf(name)}${SUFFIX}`,
});

export class RememberedClusters {
  readonly #secrets: FileSecrets;

  constructor(secrets: FileSecrets) {
    this.#secrets = secrets;
  }

  list(): NamedCluster[] {
    const refs = this.#secrets.list().filter(({ name, kind }) => !kind && name.endsWith(SUFFIX));
    return refs.flatMap((ref) => this.#read(ref) ?? []);
  }

  find(namespace: string, name: string): NamedCluster | undefined {
    return this.#read(refOf(namespace, name));
  }

  /** Whether anything changed. */
  remember(cluster: NamedCluster): Promise<boolean> {
    return this.#secrets.write(refOf(cluster.namespace, cluster.spec.name), {
      [KEY]: Buffer.from(`${JSON.stringify(cluster, null, 2)}\n`),
    });
  }

  forget(cluster: NamedCluster): Promise<boolean> {
    return this.#secrets.remove(refOf(cluster.namespace, cluster.spec.name));
  }

  #read(ref: SecretRef): NamedCluster | undefined {
    const bytes = this.#secrets.readSync(ref)?.[KEY];
    if (!bytes) return undefined;
    const cluster = parseJson(Buffer.from(bytes).toString());
    if (holds(schema, cluster)) return cluster;
    const folder = `${this.#secrets.folder}/${ref.namespace}/${ref.name}`;
    const message = `${folder}/${KEY} is damaged. Remove that folder, and apply the ProxmoxCluster again.`;
    throw new ReasonError('SecretsUnreadable', message);
  }
}
