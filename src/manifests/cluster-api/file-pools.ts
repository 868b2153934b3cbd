import type { MachineSpec } from '../../core/machine/spec.ts';
import { ordinalOf } from '../../core/pool/names.ts';
import type { PoolSpec, Zone } from '../../core/pool/spec.ts';
import { entryOf, type Entry, type ReadContext } from '../index.ts';
import { objectOf, type ManifestObject } from '../objects.ts';
import type { Report } from '../problems.ts';
import { compact, parseBoolean, parseShape } from '../shape.ts';
import {
  IP_POOLS,
  layer,
  metadataOf,
  NAMING,
  readAnnotations,
  readDuration,
  REQUIRE_KUBECONFIG,
  ROLE,
  type Annotation,
  type Annotations,
  type Metadata,
} from './annotations.ts';
import { storeCloudConfig } from './cloud-config.ts';
import { labelMention, type FileClusters, type Mention } from './file-clusters.ts';
import type { FileIpPools } from './file-ip-pools.ts';
import { CONTROL_PLANE_LABEL, MACHINE_DEPLOYMENT, PROXMOX_MACHINE, PROXMOX_MACHINE_TEMPLATE } from './kinds.ts';
import { assembleMachine, hasLabel, readDeclaredMachine, refuseVolumes, type DeclaredMachine } from './machine.ts';
import { noteUnreadInPool } from './pool-notes.ts';
import { refusePinsInPool } from './pins.ts';
import { checkCoreMachine, findInfrastructure } from './references.ts';
import { machineDeploymentSpecSchema, type MachineDeploymentSpec } from './schemas/core.ts';
import { proxmoxMachineTemplateSpecSchema } from './schemas/machine.ts';

/** It leaves room for a member's suffix in a host name of 63 characters. */
export const MAX_POOL_NAME = 50;

interface Deployment {
  object: ManifestObject;
  spec: MachineDeploymentSpec;
  template: ManifestObject;
}

interface Template {
  declared?: DeclaredMachine;
  annotations: Annotations;
}

const deploymentSchema = objectOf({ spec: machineDeploymentSpecSchema });
const templateSchema = objectOf({ spec: proxmoxMachineTemplateSpecSchema });

export function readPools(context: ReadContext, clusters: FileClusters, ipPools: FileIpPools): Entry<PoolSpec>[] {
  const deployments = context.objects
    .all(MACHINE_DEPLOYMENT)
    .flatMap((object) => readDeployment(object, context) ?? []);
  return context.objects.all(PROXMOX_MACHINE_TEMPLATE).flatMap((object) => {
    const template = readTemplate(object, context);
    const users = deployments.filter((deployment) => deployment.template === object);
    if (users.length === 0) {
      object.report.note(`ProxmoxMachineTemplate "${object.name}" makes no machines: no MachineDeployment uses it.`);
    }
    return users.flatMap((deployment) => readPool(deployment, template, { clusters, ipPools }, context) ?? []);
  });
}

function readDeployment(object: ManifestObject, context: ReadContext): Deployment | undefined {
  const spec = parseShape(deploymentSchema, object.value, object.report)?.spec;
  if (!spec) return undefined;
  const report = object.report.at('spec', 'template', 'spec');
  const reference = {
    given: spec.template.spec.infrastructureRef,
    owner: object,
    report: report.at('infrastructureRef'),
  };
  const template = findInfrastructure(context.objects, PROXMOX_MACHINE_TEMPLATE, reference);
  if (!template) return undefined;
  checkCoreMachine(spec.template.spec, object.namespace, report, context);
  if (object.name.length > MAX_POOL_NAME) {
    const cure = `Shorten it to ${MAX_POOL_NAME} characters.`;
    object.report.at('metadata', 'name').problem(`is too long for its members' host names. ${cure}`);
  }
  return { object, spec, template };
}

function readTemplate({ value, annotations, report }: ManifestObject, { localFiles }: ReadContext): Template {
  const template = parseShape(templateSchema, value, report)?.spec.template;
  const at = report.at('spec', 'template');
  return {
    declared: template && readDeclaredMachine(template.spec, at.at('spec'), localFiles),
    annotations: {
      ...readAnnotations(annotations, report.at('metadata')),
      ...readAnnotations(template?.['metadata.omitempty']?.annotations, at.at('metadata.omitempty')),
      ...readAnnotations(template?.metadata?.annotations, at.at('metadata')),
    },
  };
}

function readPool(
  deployment: Deployment,
  { declared, annotations: inherited }: Template,
  { clusters, ipPools }: { clusters: FileClusters; ipPools: FileIpPools },
  context: ReadContext,
): Entry<PoolSpec> | undefined {
  const { object, spec } = deployment;
  const { namespace, name, report } = object;
  const cluster = clusters.of(object, mentionsOf(deployment));
  const metadata: Metadata[] = [
    metadataOf(object),
    [spec.template.metadata?.annotations, report.at('spec', 'template', 'metadata')],
  ];
  const own = layer(...metadata);
  const annotations: Annotations = { ...cluster?.annotations, ...inherited };
  for (const [given, at] of metadata)
    Object.assign(annotations, readAnnotations(given, at, [NAMING, ROLE, REQUIRE_KUBECONFIG, ...IP_POOLS]));
  const update = annotations.update === 'in-place' ? annotations.update : undefined;
  const naming = readNaming(own.get(NAMING));
  if (naming) refuseNamesakes(object, context);
  const rollout = readRollout(spec, report.at('spec'), { update, naming });
  noteUnreadInPool(object, spec, own);
  if (declared) refusePinsInPool(declared, name);
  if (declared && !naming)
    refuseVolumes(
      declared,
      `the members of pool ${name}`,
      `Give the MachineDeployment the annotation \`${NAMING}: ordinal\`, or remove it.`,
    );
  if (!declared || !cluster) return undefined;
  const { failureDomain, bootstrap, version } = spec.template.spec;
  const template = assembleMachine(declared, {
    namespace,
    cluster,
    annotations,
    group: name,
    failureDomain,
    bootstrapSecret: bootstrap?.dataSecretName,
    cloudInit: declared.cloudConfig ? storeCloudConfig(declared.cloudConfig, object, context) : undefined,
  });
  const kubeconfig = { namespace, name: `${cluster.spec.name}-kubeconfig`, key: 'value' };
  if (context.secrets.use(kubeconfig)) context.secrets.requireKey(kubeconfig, report.at('spec', 'clusterName'));
  const pool = {
    ...rollout,
    replicas: spec.replicas ?? 1,
    template: ipPools.addTo(template, namespace, own),
    revision: version,
    zones: usableZones(annotations.zones ?? [], template, report.at('spec', 'template')),
    drainTimeoutSeconds: rollout.drainTimeoutSeconds ?? annotations.drainTimeoutSeconds ?? 0,
    kubeconfig,
    update,
    healAfterSeconds: annotations.healAfterSeconds,
    bootSeconds: annotations.bootSeconds,
    role: readRole(own.get(ROLE), [
      object,
      { labels: spec.template.metadata?.labels ?? {}, report: object.report.at('spec', 'template') },
    ]),
    naming,
    requireKubeconfig: readFlag(own.get(REQUIRE_KUBECONFIG)) || undefined,
  };
  return { ...entryOf(object, compact(pool)), keepsCount: spec.replicas === undefined };
}

function refuseNamesakes({ namespace, name }: ManifestObject, { objects }: ReadContext): void {
  const isNamesake = (one: ManifestObject): unknown => one.namespace === namespace && ordinalOf(name, one.name);
  for (const { report } of objects.all(PROXMOX_MACHINE).filter(isNamesake))
    report.at('metadata', 'name').problem(`is a name that pool "${name}" gives its members. Rename one of the two.`);
}

function readNaming(annotation: Annotation | undefined): PoolSpec['naming'] {
  if (annotation?.text === 'ordinal') return 'ordinal';
  return void annotation?.report.problem('must be ordinal. Remove it for names that change with the template.');
}

function readRole(
  annotation: Annotation | undefined,
  labelled: Pick<ManifestObject, 'labels' | 'report'>[],
): PoolSpec['role'] {
  if (annotation && annotation.text !== 'server')
    annotation.report.problem('must be server. Remove it for a pool of workers.');
  return annotation || labelled.some((one) => hasLabel(one, CONTROL_PLANE_LABEL)) ? 'server' : undefined;
}

const readFlag = (annotation: Annotation | undefined): boolean | undefined =>
  annotation && (parseBoolean(annotation.text) ?? void annotation.report.problem('must be "true" or "false".'));

const mentionsOf = ({ object, spec }: Deployment): Mention[] => [
  { name: spec.clusterName, report: object.report.at('spec', 'clusterName') },
  { name: spec.template.spec.clusterName, report: object.report.at('spec', 'template', 'spec', 'clusterName') },
  labelMention(object),
];

/** A pool that is tied to one host can use only that host's zone. */
export function usableZones(zones: Zone[], { scheduling }: MachineSpec, report: Report): Zone[] {
  const host = scheduling.node ?? scheduling.hosts?.[0];
  if (!host || zones.length === 0) return zones;
  const zone = zones.find(({ hosts }) => hosts.includes(host));
  if (zone) return [{ name: zone.name, hosts: [host] }];
  report.problem(`is tied to host "${host}" by failureDomain or node, and slipway/zones lacks that host. Add it.`);
  return [];
}

type Rollout = Pick<PoolSpec, 'maxSurge' | 'maxUnavailable' | 'minReadySeconds' | 'detachTimeoutSeconds'> & {
  drainTimeoutSeconds?: number;
};

/** How a MachineDeployment rolls, from the fields of either API version, with Cluster API's defaults. */
function readRollout(
  spec: MachineDeploymentSpec,
  report: Report,
  { update, naming }: Pick<PoolSpec, 'update' | 'naming'>,
): Rollout {
  const strategy = spec.rollout?.strategy ?? spec.strategy;
  const at = spec.rollout?.strategy ? report.at('rollout', 'strategy') : report.at('strategy');
  if (spec.rollout?.strategy && spec.strategy) at.problem('is also given as spec.strategy. Remove one.');
  if (strategy?.type === 'OnDelete') at.at('type').problem('is not supported: a pool always rolls. Use RollingUpdate.');
  // A member that restarts is unavailable, whatever the surge.
  const {
    maxSurge = naming ? 0 : 1,
    maxUnavailable = update || naming ? 1 : 0,
    deletePolicy,
  } = strategy?.rollingUpdate ?? {};
  const isZero = (budget: number | string): boolean => parseInt(String(budget)) === 0;
  if (naming && !isZero(maxSurge)) {
    at.at('rollingUpdate', 'maxSurge').problem(
      "must be 0 with ordinal names, since a successor takes its forerunner's. Remove it.",
    );
  } else if (isZero(maxSurge) && isZero(maxUnavailable)) {
    at.at('rollingUpdate').problem(
      `allows no rollout, with maxSurge and maxUnavailable both 0. Raise ${naming ? 'maxUnavailable' : 'one'}.`,
    );
  }
  const order = 'has no effect: Slipway chooses which members leave, failed ones first.';
  if (deletePolicy) at.at('rollingUpdate', 'deletePolicy').note(order);
  if (spec.deletion) report.at('deletion').note(order);
  const remediation = 'has no effect: a failed member waits for `slipway retry`, or is healed by slipway/heal-after.';
  if (strategy?.remediation) at.at('remediation').note(remediation);
  if (spec.remediation) report.at('remediation').note(remediation);
  refuseUnsupported(spec, report);
  const {
    minReadySeconds = spec.minReadySeconds ?? 0,
    nodeDrainTimeout,
    nodeVolumeDetachTimeout,
    deletion,
  } = spec.template.spec;
  const drainTimeoutSeconds = nodeDrainTimeout
    ? readDuration(nodeDrainTimeout, report.at('template', 'spec', 'nodeDrainTimeout'))
    : deletion?.nodeDrainTimeoutSeconds;
  const detachTimeoutSeconds = nodeVolumeDetachTimeout
    ? readDuration(nodeVolumeDetachTimeout, report.at('template', 'spec', 'nodeVolumeDetachTimeout'))
    : deletion?.nodeVolumeDetachTimeoutSeconds;
  return { maxSurge, maxUnavailable, minReadySeconds, drainTimeoutSeconds, detachTimeoutSeconds };
}

function refuseUnsupported(spec: MachineDeploymentSpec, report: Report): void {
  const timed = 'is not supported. Remove it; to roll the pool, change its template or version.';
  if (spec.rolloutAfter) report.at('rolloutAfter').problem(timed);
  if (spec.rollout?.after) report.at('rollout', 'after').problem(timed);
  for (const field of ['machineNaming', 'machineNamingStrategy'] as const) {
    if (spec[field]) report.at(field).problem('is not supported: members are named after their pool. Remove it.');
  }
}
