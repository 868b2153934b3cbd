// What runs in a cluster beside its control plane: kubeadm's two add-ons, the pod network, and the user's own.
import { z } from 'zod';
import { COREDNS_ANNOTATION } from '../../core/kubernetes/node.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { KubeClient } from '../client.ts';
import { isKubeError, type KubeError } from '../errors.ts';
import type { Node } from '../node.ts';
import { refOf, type KubeRef, type Manifest } from '../objects.ts';

const own = (kind: string, name: string): KubeRef => ({ apiVersion: 'apps/v1', kind, namespace: 'kube-system', name });
const [KUBE_PROXY, COREDNS] = [own('DaemonSet', 'kube-proxy'), own('Deployment', 'coredns')];

const workloadSchema = z.object({
  spec: z.object({ template: z.object({ spec: z.object({ containers: z.array(z.object({ image: z.string() })) }) }) }),
  status: z.object({ availableReplicas: z.number().default(0) }),
});

const POD = { apiVersion: 'v1', kind: 'Pod' };
const podSchema = z.object({ spec: z.object({ nodeName: z.string().optional() }) });

/** True also where someone has removed CoreDNS. After a restore, its status counts pods of Nodes that are gone. */
export async function hasDns(kube: KubeClient, nodes: Node[]): Promise<boolean> {
  const deployment = await kube.get(COREDNS);
  if (!deployment) return true;
  const pods = await kube.list(POD, { namespace: 'kube-system', labelSelector: 'k8s-app=kube-dns' });
  const hosts = pods.flatMap((pod) => podSchema.parse(pod).spec.nodeName ?? []);
  return (
    workloadSchema.parse(deployment).status.availableReplicas > 0 &&
    hosts.every((host) => nodes.some(({ name }) => name === host))
  );
}

/** Its pods are then replaced at once, and not only when Kubernetes notices that they have no Node. */
export async function deleteWithPods(kube: KubeClient, { name, object }: Node): Promise<void> {
  for (const pod of await kube.list(POD, { fieldSelector: `spec.nodeName=${name}` })) await kube.delete(refOf(pod));
  await kube.delete(refOf(object));
}

/** Gives kube-proxy and CoreDNS the images that go with the servers. One that was removed, or has another image, is left so. */
export async function followServers(kube: KubeClient, version: string, nodes: Node[]): Promise<void> {
  const coredns = nodes.flatMap(
    (node) => (node.version === version && node.object.metadata.annotations?.[COREDNS_ANNOTATION]) || [],
  );
  for (const [ref, image] of [
    [KUBE_PROXY, `registry.k8s.io/kube-proxy:${version}`],
    [COREDNS, coredns[0]],
  ] as const) {
    const object = await kube.get(ref);
    const present = object && workloadSchema.parse(object).spec.template.spec.containers[0]?.image;
    if (!image || present === image || present?.split(':')[0] !== image.split(':')[0]) continue;
    await kube.jsonPatch(ref, [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: image }]);
  }
}

/** One object may need another that comes later, so all are tried before the first failure is told. */
export async function applyAll(kube: KubeClient, objects: Manifest[]): Promise<void> {
  const failures: ReasonError[] = [];
  const isFirst = ({ kind }: Manifest): number => Number(['Namespace', 'CustomResourceDefinition'].includes(kind));
  for (const object of objects.toSorted((a, b) => isFirst(b) - isFirst(a))) {
    try {
      const isNamespaced = (await kube.discover(object))?.namespaced;
      const namespace = isNamespaced ? (object.metadata.namespace ?? 'default') : undefined;
      await kube.apply({ ...object, metadata: { ...object.metadata, namespace } });
    } catch (error) {
      if (!isKubeError(error)) throw error;
      failures.push(refusalOf(object, error));
    }
  }
  const failure = failures.find(({ reason }) => reason === 'AddonRefused') ?? failures[0];
  if (failure) throw failure;
}

/** The refusal of a Secret may quote its data. */
function refusalOf({ apiVersion, kind, metadata }: Manifest, error: KubeError): ReasonError {
  const message = `The add-on ${kind} ${metadata.name} was not applied (${kind === 'Secret' ? error.kind : error.message.slice(0, 400)}).`;
  // Only a group with a dot can be that of a CRD, which another add-on may still be installing.
  const isMistyped =
    error.kind === 'NoSuchKind' ? !apiVersion.includes('.') : ['Invalid', 'NotFound'].includes(error.kind);
  return isMistyped
    ? new ReasonError('AddonRefused', `${message} Correct its file, and apply the cluster again.`)
    : new ReasonError('WaitingForApi', `${message} It is tried again. If that lasts, check its file.`);
}
