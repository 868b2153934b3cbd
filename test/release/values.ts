// What Slipway derives from a manifest and then stores, or names things by. A change replaces machines or loses them.
import { readdirSync, readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { digestOf, marks, memberName, needsUpload, readFile, readLiveMachine, revisionOf } from './adapter.ts';
import { pathOf } from './releases.ts';

export const UUID = '6f1c2a34-9b7d-4e58-a0c3-5d2e8f7b1a96';

const LEASED = { ip: '192.0.2.10', ip6: '2001:db8::10' };

export const manifestsOf = (release: string) => readdirSync(pathOf(release, 'manifests'));

export function valuesOf(release: string, file: string) {
  const path = pathOf(release, `manifests/${file}`);
  const { machines, pools, workers, managedWorkers, bundles } = readFile(path);
  const named = (kind, entries, describe) =>
    entries.map(({ ref, spec }) => [`${kind} ${ref.namespace}/${ref.name}`, describe(spec, ref)]);
  const values = Object.fromEntries([
    ...named('machine', machines, machineValues),
    ...named('machine in Kubernetes', liveMachines(path), (spec) => ({ specDigest: digestOf(spec) })),
    ...named('pool', pools, poolValues),
    ...named('worker', workers, workerValues),
    ...named('worker', managedWorkers, managedWorkerValues),
    ...named('bundle', bundles, (bundle) => bundle),
  ]);
  return JSON.parse(JSON.stringify(values));
}

const machineValues = (spec, ref) => ({
  specDigest: digestOf(spec),
  connectionDigest: digestOf(spec.cluster.connection),
  marks: marksOf(spec, ref),
});

function marksOf({ cluster, vm: { image, addressSources }, scheduling: { spread } }, ref) {
  const tag = marks.machineTag(cluster.name, ref);
  return {
    tag,
    groupTag: spread && marks.groupTag(spread.group),
    unfinished: marks.unfinishedMark(UUID, tag),
    seed: marks.seedFileName(tag, UUID),
    macs: [0, 1].map((nic) => marks.derivedMac(UUID, nic)),
    image: image.url && marks.imageFileName(image),
    uploadedImage: image.url && needsUpload(image) ? marks.uploadedFileName(image, 4096) : undefined,
    template: image.url && image.cache && marks.templateIdentity(image, 'pve1/local-lvm'),
    addressTags: addressSources?.map(({ nic, field }) => marks.addressTag(nic, LEASED[field])),
  };
}

function poolValues(spec, ref) {
  const revision = revisionOf(spec);
  const name = memberName(ref.name, revision, 1);
  return {
    specDigest: digestOf(spec),
    revision,
    imageDigest: digestOf(spec.template.vm.image),
    firstMember: { name, marks: marksOf(spec.template, { ...ref, name }) },
  };
}

const workerValues = (plan, ref) => ({
  specDigest: digestOf(plan),
  pools: plan.pools.map(({ name, spec }) => ({ name, hash: spec.revision, ...poolValues(spec, { ...ref, name }) })),
});

/** A class's name ends in the pool's hash. Any change to a deployment's template rolls its nodes too. */
const managedWorkerValues = ({ deployments, imageVolumes }) => ({
  deployments: deployments.map(({ machineClass, machineDeployment: { metadata, spec } }) => ({
    name: metadata.name,
    class: machineClass.metadata.name,
    selector: spec.selector,
    template: spec.template,
  })),
  imageVolumes: imageVolumes.map(({ metadata }) => metadata.name),
});

function liveMachines(path: string) {
  const objects = parseAllDocuments(readFileSync(path, 'utf8')).map((document) => document.toJS());
  const all = (kind) => objects.filter((object) => object.kind === kind);
  return all('ProxmoxMachine').map((proxmoxMachine) => {
    const ref = (proxmoxMachine.metadata = { namespace: 'default', ...proxmoxMachine.metadata });
    const machine = all('Machine').find(({ spec }) => spec.infrastructureRef.name === ref.name);
    return { ref, spec: readLiveMachine({ proxmoxMachine, machine, proxmoxCluster: all('ProxmoxCluster')[0] }) };
  });
}
