// What a cluster must have before a new VM boots and joins it.
import { parseDocument } from 'yaml';
import { z } from 'zod';
import type { SecretData } from '../../core/connection.ts';
import type { Kubeadm } from '../../core/kubernetes/node.ts';
import { skewOf, type RunningVersions } from '../../core/kubernetes/versions.ts';
import { ReasonError } from '../../core/reasons.ts';
import { ensureToken } from '../bootstrap-token.ts';
import type { KubeClient } from '../client.ts';
import { NODE, readNode, type Node } from '../node.ts';
import { refOf } from '../objects.ts';
import { isServerNode } from '../servers.ts';
import { Seats } from './seats.ts';

const JOINERS = 'system:bootstrappers:kubeadm:default-node-token';
const KUBEADM_CONFIG = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'kube-system', name: 'kubeadm-config' };
const configSchema = z.object({ data: z.object({ ClusterConfiguration: z.string() }) });

/** The Node of a member that was replaced on a lost host stays until that host is back, and does not count. */
export function runningVersions(all: Node[]): RunningVersions {
  const nodes = all.filter(({ mark, conditions }) => mark !== 'leaving' || conditions.Ready);
  const versionsOf = (some: Node[]): string[] =>
    [...new Set(some.flatMap(({ version }) => version || []))].sort((a, b) =>
      a.localeCompare(b, 'en', { numeric: true }),
    );
  return {
    servers: versionsOf(nodes.filter(isServerNode)),
    workers: versionsOf(nodes.filter((node) => !isServerNode(node))),
  };
}

/** Returns the VM's token. Safe to repeat until the VM boots. */
export async function prepareJoin(
  kube: KubeClient,
  keys: SecretData,
  vm: { name: string; uuid: string },
  { version, joins }: Kubeadm,
): Promise<string> {
  const nodes = (await kube.list(NODE)).map(readNode);
  if (joins?.role === 'server') {
    const skew = skewOf(version, runningVersions(nodes));
    if (skew) throw new ReasonError('VersionSkew', skew);
    // A learner is left of a join that failed, and etcd takes only one.
    await (await Seats.read(keys, nodes)).removeSilent(({ name, isLearner }) => isLearner || name === vm.name);
    await setClusterVersion(kube, version);
  }
  // A machine whose VM was lost is built again under its name.
  const earlier = nodes.find(({ name, uuids }) => name === vm.name && !uuids.includes(vm.uuid));
  if (earlier) await kube.delete(refOf(earlier.object));
  return ensureToken(kube, vm.uuid, JOINERS);
}

/** A server that joins runs the version that this names, whatever its own kubeadm is. */
async function setClusterVersion(kube: KubeClient, version: string): Promise<void> {
  const config = parseDocument(configSchema.parse(await kube.get(KUBEADM_CONFIG)).data.ClusterConfiguration);
  if (config.get('kubernetesVersion') === version) return;
  config.set('kubernetesVersion', version);
  await kube.mergePatch(KUBEADM_CONFIG, { data: { ClusterConfiguration: config.toString() } });
}
