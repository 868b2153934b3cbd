// The input of the workflow `provision` is read as the manifest that it stands for, so both follow the same rules.
import type { SecretData } from '../core/connection.ts';
import { poolsOf, type KubernetesRequest, type KubernetesSpec } from '../core/kubernetes/spec.ts';
import type { ProvisionRequest } from '../core/machine/provision.ts';
import type { MachineSpec } from '../core/machine/spec.ts';
import { CLUSTER_NAME_LABEL } from './cluster-api/kinds.ts';
import { clusterApi } from './cluster-api/reader.ts';
import { readObjects, type ReadOptions, type Entry } from './index.ts';
import type { Problem } from './problems.ts';
import { isKubeconfig } from './secrets.ts';

const PROVIDER = 'infrastructure.cluster.x-k8s.io/v1beta1';

/** Where the request's fields stand in those manifests. */
const FIELDS: [RegExp, string][] = [
  [/^metadata\.name$|^spec\.infrastructureRef/, 'name'],
  [/^metadata\.namespace$/, 'namespace'],
  [/^metadata/, 'cluster'],
  [/^spec\.bootstrap\.dataSecretName$/, 'bootstrapSecret'],
];

const NO_SECRETS =
  'spec.cloudInit: is not taken, since this input is kept in history. Apply a Secret, and name it in bootstrapSecret.';

const NO_KUBECONFIG = 'bootstrapSecret: names a kubeconfig, which no VM may get. Name a Secret with bootstrap data.';

/** Either the machine, or a sentence for each fault. */
export function readProvisionRequest(
  { name, spec: { cloudInit, ...spec }, cluster, namespace, bootstrapSecret }: ProvisionRequest,
  applied: Pick<ReadOptions, 'storedSecret' | 'storedClusters'>,
): { machine?: Entry<MachineSpec>; faults: string[] } {
  const metadata = { name, namespace: namespace || 'default' };
  const labels = cluster ? { [CLUSTER_NAME_LABEL]: cluster } : {};
  const infrastructureRef = { apiVersion: PROVIDER, kind: 'ProxmoxMachine', name };
  const objects = [
    { ...{ apiVersion: PROVIDER, kind: 'ProxmoxMachine' }, metadata: { ...metadata, labels }, spec },
    {
      ...{ apiVersion: 'cluster.x-k8s.io/v1beta1', kind: 'Machine', metadata },
      spec: { bootstrap: { dataSecretName: bootstrapSecret }, infrastructureRef },
    },
  ].slice(0, bootstrapSecret ? 2 : 1);
  const files = objects.map((object) => ({ path: 'input', bytes: new TextEncoder().encode(JSON.stringify(object)) }));
  // The salt is for inline cloudInit alone, which a request never has.
  const { machines, problems } = readObjects(
    files,
    { ...applied, namespace: 'default', secretSalt: new Uint8Array() },
    clusterApi,
  );
  const faults = [...(cloudInit ? [NO_SECRETS] : []), ...new Set(problems.map(faultOf))];
  const bootstrap = machines[0]?.spec.vm.bootstrap;
  if (bootstrap && isKubeconfig(bootstrap, applied.storedSecret(bootstrap) ?? {})) faults.push(NO_KUBECONFIG);
  return { machine: faults.length > 0 ? undefined : machines[0], faults };
}

/** The same for the workflow `provisionKubernetes`. `settings` is what the cluster's seeds are made from. */
export function readKubernetesRequest(
  { name, namespace, spec }: KubernetesRequest,
  applied: Pick<ReadOptions, 'storedSecret' | 'storedClusters'>,
): { cluster?: Entry<KubernetesSpec>; settings?: SecretData; faults: string[] } {
  const object = {
    apiVersion: 'slipway/v1alpha1',
    kind: 'KubernetesCluster',
    metadata: { name, namespace: namespace || 'default' },
    spec,
  };
  const files = [{ path: 'input', bytes: new TextEncoder().encode(JSON.stringify(object)) }];
  const {
    kubernetes: [cluster],
    secrets,
    problems,
  } = readObjects(files, { ...applied, namespace: 'default', secretSalt: new Uint8Array() }, clusterApi);
  const hasCloudInit = cluster && poolsOf(cluster.spec).some((pool) => pool.spec.template.vm.cloudInit);
  const faults = [
    ...(hasCloudInit ? ['cloudInit: is not taken, since this input is kept in history. Use `slipway apply`.'] : []),
    ...new Set(problems.map(faultOf)),
  ];
  return faults.length > 0 ? { faults } : { cluster, settings: secrets[0]?.data, faults };
}

function faultOf({ field, message }: Problem): string {
  const name = FIELDS.find(([pattern]) => pattern.test(field))?.[1] ?? field;
  const cure = message
    .replace(
      /^no ProxmoxCluster for cluster (".*?") is given in (namespace [\w-]+)\./,
      '$1 was not applied in $2. `slipway get clusters -A` lists those that were.',
    )
    .replace(/Add the label \S+$/, 'Name one.')
    .replace(/is not in the files, and was not applied before/, 'was not applied')
    .replace(/Add (it|one) to the files[^.]*\./, 'Apply $1 with `slipway apply`.');
  return `${name}: ${cure}`;
}
