// Reads the KubernetesClusters of some files, and adds what their seeds are made from to the Secrets that are stored.
import { createHmac } from 'node:crypto';
import { z } from 'zod';
import { settingsOf, STARTUP_TAINT, VERSION, type Mirror } from '../../core/kubernetes/node.ts';
import {
  serversPoolOf,
  takesPods,
  withServerTaint,
  type KubernetesSpec,
  type Settings,
} from '../../core/kubernetes/spec.ts';
import { minorOf, OLDEST_MINOR } from '../../core/kubernetes/versions.ts';
import { readDuration } from '../cluster-api/annotations.ts';
import { readCertificates, readUrl } from '../cluster-api/connection.ts';
import type { FileClusters } from '../cluster-api/file-clusters.ts';
import { MAX_POOL_NAME } from '../cluster-api/file-pools.ts';
import { MACHINE_DEPLOYMENT } from '../cluster-api/kinds.ts';
import { readDocuments } from '../documents.ts';
import { entryOf, type Entry, type ReadContext } from '../index.ts';
import { FILES_ONLY } from '../local-files.ts';
import { names, objectOf, type ManifestObject } from '../objects.ts';
import { formatLocation, formatProblem, type Report } from '../problems.ts';
import { compact, parseShape } from '../shape.ts';
import { readNodeAddresses } from './network.ts';
import { readInterval, readPool, type GivenPool } from './pools.ts';
import { KUBERNETES_CLUSTER, kubernetesClusterSpecSchema, type GivenCluster } from './schema.ts';

export type KubernetesEntry = Entry<KubernetesSpec> & { uncounted: string[] };

export interface GivenKubernetes {
  object: ManifestObject;
  given: GivenCluster;
}

const schema = objectOf({ spec: kubernetesClusterSpecSchema });

export const parseKubernetes = ({ objects }: ReadContext): GivenKubernetes[] =>
  objects.all(KUBERNETES_CLUSTER).flatMap((object) => {
    const given = parseShape(schema, object.value, object.report)?.spec;
    return given ? [{ object, given }] : [];
  });

/** `reserved` are the addresses that no range gives out. */
export function readKubernetes(
  all: GivenKubernetes[],
  context: ReadContext,
  clusters: FileClusters,
  reserved: string[],
): KubernetesEntry[] {
  const taken = new Set(context.objects.all(MACHINE_DEPLOYMENT).map(({ namespace, name }) => `${namespace}/${name}`));
  return all.flatMap(({ object, given }, index) => {
    const report = object.report.at('spec');
    context.metadata.check(object);
    const cluster = clusters.of(
      object,
      [{ name: given.cluster, report: report.at('cluster') }],
      'Name one in spec.cluster.',
    );
    const twin = all
      .slice(0, index)
      .find((other) => other.given.network.api === given.network.api && other.given.cluster === given.cluster);
    if (twin) report.at('network', 'api').problem(`is also that of kubernetes/${twin.object.name}. Give each its own.`);

    const pools = poolsIn(object, given, taken);
    const most = pools.reduce((sum, { replicas, nodes }) => sum + (nodes.max ?? replicas), 1);
    const addresses = readNodeAddresses(object.name, given.network, { most, reserved }, report.at('network'));
    const recipe = compact({
      version: readVersion(given.version, report.at('version')),
      mirror: readMirror(given, report.at('mirror')),
    });
    const specs = pools.map(
      (pool) => cluster && readPool(pool, { object, given, cluster, recipe, addresses, context }),
    );
    const addons = (given.addons ?? []).map((file, at) => ({
      file,
      objects: readAddon(file, report.at('addons', at), context),
    }));
    const sshKeys = readSshKeys(given.sshKeys ?? [], report.at('sshKeys'));
    const everySeconds = readInterval(given.backups.every, report.at('backups', 'every'));
    const scaleDownAfterSeconds = readScaleDownAfter(given, report.at('scaleDownAfter'));
    const [servers, ...workers] = pools.flatMap(({ name }, at) => (specs[at] ? [{ name, spec: specs[at] }] : []));
    if (!servers || workers.length < pools.length - 1) return [];

    const { api, pods, services, plugin } = given.network;
    const checkOf = (objects: unknown): string =>
      createHmac('sha256', context.secretSalt).update(JSON.stringify(objects)).digest('hex').slice(0, 16);
    const spec: KubernetesSpec = {
      ...{ version: recipe.version, network: { api, pods, services, plugin }, servers, workers, sshKeys },
      addons: addons.map(({ file, objects }) => ({ file, check: checkOf(objects) })),
      backups: { everySeconds, keep: given.backups.keep },
      ...compact({ scaleDownAfterSeconds }),
    };
    for (const [key, value] of Object.entries({
      settings: settingsIn(spec),
      addons: addons.flatMap(({ objects }) => objects),
    }))
      context.secrets.add({ ...settingsOf(object), key }, Buffer.from(JSON.stringify(value)));
    return [
      {
        ...entryOf(object, spec),
        uncounted: pools.flatMap(({ name, nodes }) => ((nodes.replicas ?? nodes.min) === undefined ? name : [])),
      },
    ];
  });
}

function settingsIn({ network, sshKeys, servers, workers }: KubernetesSpec): Settings {
  const tainted = {
    ...servers,
    spec: withServerTaint(
      servers.spec,
      workers.some(({ spec }) => takesPods(spec, spec.replicas)),
    ),
  };
  return {
    network,
    sshKeys,
    taints: Object.fromEntries(
      [tainted, ...workers].map(({ name, spec }) => [
        name,
        [...(spec.nodes?.taints ?? []), ...(spec.autoscaling ? [STARTUP_TAINT] : [])],
      ]),
    ),
  };
}

/** The servers come first. `taken` has the names of the files' other pools. */
function poolsIn(
  { namespace, name: cluster, report: whole }: ManifestObject,
  given: GivenCluster,
  taken: Set<string>,
): GivenPool[] {
  const report = whole.at('spec');
  const { controlPlane } = given;
  const pools: GivenPool[] = [
    {
      name: serversPoolOf(cluster),
      role: 'server',
      replicas: controlPlane.replicas ?? 3,
      nodes: controlPlane,
      report: report.at('controlPlane'),
    },
    ...given.pools.map(({ name, ...nodes }, index): GivenPool => ({
      ...{ name: `${cluster}-${name}`, role: 'worker', replicas: nodes.replicas ?? nodes.min ?? 1, nodes },
      report: report.at('pools', index),
    })),
  ];
  for (const { name, role, report: at } of pools) {
    const naming = role === 'server' ? whole.at('metadata', 'name') : at.at('name');
    parseShape(names.namespace, name, naming);
    if (name.length > MAX_POOL_NAME)
      naming.problem(`is too long for the nodes' host names. Shorten ${name} to ${MAX_POOL_NAME} characters.`);
    if (taken.has(`${namespace}/${name}`))
      naming.problem(`gives a second pool the name ${name}. Rename one of the two.`);
    taken.add(`${namespace}/${name}`);
  }
  return pools;
}

function readScaleDownAfter({ scaleDownAfter, pools }: GivenCluster, report: Report): number | undefined {
  if (!scaleDownAfter) return undefined;
  if (!pools.some(({ max }) => max)) report.problem('needs a pool with min and max. Add one, or remove this.');
  return readDuration(scaleDownAfter, report);
}

function readVersion(text: string, report: Report): string {
  const version = text.trim().replace(/^v?/, 'v');
  if (!VERSION.test(version)) report.problem('must be a whole version of Kubernetes, such as v1.34.3.');
  else if (minorOf(version) < OLDEST_MINOR) report.problem(`is too old. Give v1.${OLDEST_MINOR}.0 or later.`);
  return version;
}

function readMirror({ mirror = {} }: GivenCluster, report: Report): Mirror | undefined {
  const urlOf = (field: 'packages' | 'programs' | 'images'): string | undefined =>
    mirror[field] &&
    readUrl(mirror[field], report.at(field), `https://mirror.example.com/${field}`)?.href.replace(/\/$/, '');
  const read = compact({
    ...{ packages: urlOf('packages'), programs: urlOf('programs'), images: urlOf('images') },
    ca: mirror.ca && readCertificates(mirror.ca, report.at('ca')),
  });
  return Object.keys(read).length > 0 ? read : undefined;
}

/** They go into history, where a private key must not. */
function readSshKeys(keys: string[], report: Report): string[] {
  keys.forEach((key, index) => {
    if (!/^(ssh|ecdsa|sk)-\S+ AAAA\S+( .*)?$/.test(key.trim()))
      report.at(index).problem('is no public SSH key. Paste the line from the file that ends in .pub.');
  });
  return keys.map((key) => key.trim());
}

const addonSchema = z.object({ apiVersion: z.string(), kind: z.string(), metadata: z.object({ name: z.string() }) });

function readAddon(path: string, report: Report, { localFiles }: ReadContext): unknown[] {
  if (!localFiles) report.problem(FILES_ONLY);
  const file = localFiles?.find(path, report);
  const { documents, problems } = readDocuments(file?.read() ?? new Uint8Array(), path);
  const odd = documents.find(({ value }) => !addonSchema.safeParse(value).success);
  if (problems[0]) report.problem(formatProblem(problems[0]));
  if (odd)
    report.problem(
      `${formatLocation(odd.locate([]))} is no Kubernetes object. Give it apiVersion, kind and metadata.name.`,
    );
  return documents.map(({ value }) => value);
}
