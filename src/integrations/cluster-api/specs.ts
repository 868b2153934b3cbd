import { z } from 'zod';
import type { Connection, SecretKeyRef } from '../../core/connection.ts';
import type { ClusterSpec, MachineSpec } from '../../core/machine/spec.ts';
import type { SchedulerSettings } from '../../core/scheduler/rules.ts';
import { readCloudConfig } from '../../manifests/cluster-api/cloud-config.ts';
import { readCluster, type Cluster, type ClusterOwner } from '../../manifests/cluster-api/cluster.ts';
import { readConnection } from '../../manifests/cluster-api/connection.ts';
import { CLUSTER_NAME_LABEL, MACHINE, PROXMOX_CLUSTER, PROXMOX_MACHINE } from '../../manifests/cluster-api/kinds.ts';
import {
  assembleMachine,
  readMarks,
  readProxmoxMachine,
  refuseVolumes,
  USE_PERSISTENT_VOLUMES,
} from '../../manifests/cluster-api/machine.ts';
import { cloudInitSchema } from '../../manifests/cluster-api/schemas/cloud-init.ts';
import { serverRefSchema } from '../../manifests/cluster-api/schemas/cluster.ts';
import { liveMachineSpecSchema } from '../../manifests/cluster-api/schemas/core.ts';
import { readObject, type ManifestObject, type ResourceKind } from '../../manifests/objects.ts';
import { check, createReport, type Checked, type Findings } from '../../manifests/problems.ts';
import { parseShape } from '../../manifests/shape.ts';

// The same conversions for objects as an API server returns them. A problem's `file` is the kind of its object.

/** Without an owner, the cluster's name is that of the label `cluster.x-k8s.io/cluster-name`, else the object's. */
export function toClusterSpec(proxmoxCluster: unknown, owner?: ClusterOwner): Checked<ClusterSpec> {
  return check((_, findings) => liveCluster(proxmoxCluster, owner, findings)?.spec);
}

/** Undefined if the `serverRef` is not valid. */
export const toConnection = (serverRef: unknown, namespace: string): Connection | undefined =>
  check((report) => {
    const given = parseShape(serverRefSchema, serverRef, report);
    return given && readConnection(given, namespace, report);
  }).value;

export interface LiveMachine {
  proxmoxMachine: unknown;
  machine?: unknown;
  /** A control plane has picked the Machine's failure domain: blindly, and it never picks again. */
  domainIsPreference?: boolean;
  proxmoxCluster: unknown;
  /** Default: the Cluster that the Machine names. */
  owner?: ClusterOwner;
  /** Where activities find the inline `cloudInit`. It is left out of the spec if the machine has none. */
  cloudInit?: SecretKeyRef;
  settings?: SchedulerSettings;
}

export function toMachineSpec(live: LiveMachine): Checked<MachineSpec> {
  return check((_, findings) => {
    const object = liveObject(live.proxmoxMachine, PROXMOX_MACHINE, findings);
    const machine = live.machine ? liveObject(live.machine, MACHINE, findings) : undefined;
    const core = machine && parseShape(liveMachineSpecSchema, machine.value.spec, machine.report.at('spec'));
    const owner = live.owner ?? (core?.clusterName ? { name: core.clusterName } : undefined);
    const cluster = liveCluster(live.proxmoxCluster, owner, findings);
    const declared = object && readProxmoxMachine(object);
    if (declared) refuseVolumes(declared, "Cluster API's machines", USE_PERSISTENT_VOLUMES);
    if (!object || !declared || !cluster) return undefined;
    const domainIs = live.domainIsPreference ? 'preferredHost' : 'failureDomain';
    return assembleMachine(declared, {
      ...readMarks(object, machine),
      namespace: object.namespace,
      cluster: { ...cluster, settings: live.settings },
      [domainIs]: core?.failureDomain,
      bootstrapSecret: core?.bootstrap?.dataSecretName,
      cloudInit: declared.cloudConfig ? live.cloudInit : undefined,
    });
  });
}

const inlineSchema = z.object({ spec: z.object({ cloudInit: cloudInitSchema.optional() }) });

/** A ProxmoxMachine's inline `cloudInit` as cloud-config. With no problems and no value, it has none. */
export function toCloudConfig(proxmoxMachine: unknown): Checked<string> {
  return check((report) => {
    const spec = parseShape(inlineSchema, proxmoxMachine, report)?.spec;
    return readCloudConfig(spec?.cloudInit, report.at('spec', 'cloudInit'));
  });
}

function liveCluster(value: unknown, owner: ClusterOwner | undefined, findings: Findings): Cluster | undefined {
  const object = liveObject(value, PROXMOX_CLUSTER, findings);
  return object && readCluster(object, owner ?? { name: object.labels[CLUSTER_NAME_LABEL] || object.name });
}

function liveObject(value: unknown, { kind }: ResourceKind, findings: Findings): ManifestObject | undefined {
  const report = createReport(findings, () => ({ file: kind, line: 0 }));
  return readObject(value, 'default', report);
}
