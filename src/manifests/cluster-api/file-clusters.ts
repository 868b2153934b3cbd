import type { z } from 'zod';
import type { ClusterSpec } from '../../core/machine/spec.ts';
import { entryOf, type Entry, type ReadContext } from '../index.ts';
import { objectOf, type ManifestObject } from '../objects.ts';
import { didYouMean, type Report } from '../problems.ts';
import { parseShape } from '../shape.ts';
import { readCluster, type Cluster, type ClusterOwner, type NamedCluster } from './cluster.ts';
import { CLUSTER, CLUSTER_NAME_LABEL, PROXMOX_CLUSTER } from './kinds.ts';
import { readPluginConfigMap } from './plugin-config.ts';
import { findInfrastructure } from './references.ts';
import { clusterSpecSchema } from './schemas/core.ts';

/** A place that may name the cluster of a machine or pool. */
export interface Mention {
  name: string | undefined;
  report: Report;
}

export const labelMention = ({ labels, report }: ManifestObject): Mention => ({
  name: labels[CLUSTER_NAME_LABEL],
  report: report.at('metadata', 'labels', CLUSTER_NAME_LABEL),
});

interface Known {
  object: { namespace: string; name: string };
  name: string;
  /** Undefined if the object is too faulty to read. */
  cluster?: Cluster;
}

/** The ProxmoxClusters in the files and those that were applied before, and which of them an object belongs to. */
export class FileClusters {
  readonly #known: (Known & { object: ManifestObject })[];
  readonly #stored: Known[];
  readonly #secrets: ReadContext['secrets'];

  constructor(context: ReadContext) {
    const settings = readPluginConfigMap(context.objects);
    const owners = readOwners(context);
    this.#known = context.objects.all(PROXMOX_CLUSTER).map((object) => {
      const owner = owners.get(object) ?? { name: object.labels[CLUSTER_NAME_LABEL] || object.name };
      const cluster = readCluster(object, owner);
      const secretRef = object.report.at('spec', 'serverRef', 'secretRef', 'name');
      if (cluster) context.secrets.requireProxmoxCredentials(cluster.spec.connection.credentials, secretRef);
      return { object, name: owner.name, cluster: cluster && { ...cluster, settings } };
    });
    this.#secrets = context.secrets;
    this.#stored = context.storedClusters
      .filter(({ namespace, spec }) => !within(this.#known, namespace).some(({ name }) => name === spec.name))
      .map(({ namespace, objectName: name, ...cluster }) => ({
        object: { namespace, name },
        name: cluster.spec.name,
        cluster,
      }));
  }

  toRemember(): NamedCluster[] {
    return this.#known.flatMap(({ object: { namespace, name }, cluster }) =>
      cluster ? [{ namespace, objectName: name, ...cluster }] : [],
    );
  }

  entries(): Entry<ClusterSpec>[] {
    return this.#known.flatMap(({ object, cluster }) => (cluster ? [entryOf(object, cluster.spec)] : []));
  }

  has(name: string): boolean {
    return [...this.#known, ...this.#stored].some((known) => known.name === name || known.object.name === name);
  }

  /** `cure` is for a member that must say which cluster it is in. */
  of(member: ManifestObject, mentions: Mention[], cure = `Add the label ${CLUSTER_NAME_LABEL}.`): Cluster | undefined {
    const known = this.#find(member, mentions, cure);
    if (known?.cluster && this.#stored.includes(known)) {
      this.#secrets.requireProxmoxCredentials(known.cluster.spec.connection.credentials, member.report.at('metadata'));
    }
    return known?.cluster;
  }

  #find(member: ManifestObject, mentions: Mention[], cure: string): Known | undefined {
    const named = mentions.flatMap(({ name, report }) => {
      const known = name ? this.#named(member.namespace, name, report) : undefined;
      return name ? [{ known, report }] : [];
    });
    const [first, ...others] = named;
    if (!first) return this.#only(member, cure);
    for (const { known, report } of others) {
      if (!known || !first.known || known === first.known) continue;
      report.problem(`names another cluster than "${first.known.name}", which is also given. Make them agree.`);
    }
    return first.known;
  }

  #named(namespace: string, name: string, report: Report): Known | undefined {
    const given = within(this.#known, namespace);
    const isGiven = given.some((known) => known.name === name || known.object.name === name);
    const near = isGiven ? given : [...given, ...within(this.#stored, namespace)];
    const byCluster = near.filter((known) => known.name === name);
    if (byCluster.length === 1) return byCluster[0];
    const byObject = near.find((known) => known.object.name === name);
    if (byObject) return byObject;
    if (byCluster.length > 1) return void report.problem('fits several ProxmoxClusters. Add a Cluster that picks one.');
    const names = near.map((known) => known.name);
    const cure = didYouMean(name, names, 'Add it to the files, or name one that is there.');
    return void report.problem(`no ProxmoxCluster for cluster "${name}" is given in namespace ${namespace}. ${cure}`);
  }

  #only({ namespace, report }: ManifestObject, cure: string): Known | undefined {
    const nearestFirst = [this.#known, this.#stored].flatMap((all) => [within(all, namespace), all]);
    const candidates = nearestFirst.find(({ length }) => length > 0) ?? [];
    if (candidates.length === 1) return candidates[0];
    const names = candidates.map((known) => known.name).join(', ');
    const message = names
      ? `does not say which cluster it is in (${names}). ${cure}`
      : 'has no ProxmoxCluster to say where Proxmox is. Add one to the files.';
    return void report.at('metadata').problem(message);
  }
}

const within = (all: Known[], namespace: string): Known[] => all.filter(({ object }) => object.namespace === namespace);

const clusterSchema = objectOf({ spec: clusterSpecSchema.default({}) });

function noteUnread(spec: z.infer<typeof clusterSpecSchema>, report: Report): void {
  const { infrastructureRef, controlPlaneEndpoint: { host, port, ...strays } = {}, paused, ...rest } = spec;
  const why = 'has no effect: from a Cluster in a file, Slipway reads only infrastructureRef and controlPlaneEndpoint.';
  for (const key of Object.keys(rest)) report.at(key).note(why);
  for (const key of Object.keys(strays)) report.at('controlPlaneEndpoint', key).note('is not a known field.');
}

function readOwners({ objects, storedClusters }: ReadContext): Map<ManifestObject, ClusterOwner> {
  const owners = new Map<ManifestObject, ClusterOwner>();
  for (const owner of objects.all(CLUSTER)) {
    const spec = parseShape(clusterSchema, owner.value, owner.report)?.spec;
    const report = owner.report.at('spec', 'infrastructureRef');
    if (!spec?.infrastructureRef) {
      report.note('is not set, so this Cluster is skipped.');
      continue;
    }
    noteUnread(spec, owner.report.at('spec'));
    const { kind, name } = spec.infrastructureRef;
    const isStored = storedClusters.some(
      (stored) => stored.namespace === owner.namespace && stored.objectName === name && stored.spec.name === owner.name,
    );
    if (isStored && kind === PROXMOX_CLUSTER.kind && !objects.find(PROXMOX_CLUSTER, owner.namespace, name)) continue;
    const object = findInfrastructure(objects, PROXMOX_CLUSTER, { given: spec.infrastructureRef, owner, report });
    if (!object) continue;
    const rival = owners.get(object);
    if (rival) report.at('name').problem(`is also used by Cluster "${rival.name}". Give each its own ProxmoxCluster.`);
    else owners.set(object, { name: owner.name, controlPlaneHost: spec.controlPlaneEndpoint?.host });
  }
  return owners;
}
