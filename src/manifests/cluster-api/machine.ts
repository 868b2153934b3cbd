import type { z } from 'zod';
import type { SecretKeyRef } from '../../core/connection.ts';
import { providerIdOf } from '../../core/ids.ts';
import type { Hardware, MachineSpec, Options, VmSpec } from '../../core/machine/spec.ts';
import type { SchedulingRules } from '../../core/scheduler/rules.ts';
import type { LocalFiles } from '../local-files.ts';
import { objectOf, type ManifestObject } from '../objects.ts';
import { forgiving, type Report } from '../problems.ts';
import { compact, parseShape } from '../shape.ts';
import { readAnnotations, type Annotations } from './annotations.ts';
import { readCloudConfig } from './cloud-config.ts';
import type { Cluster } from './cluster.ts';
import { readHardware, readNetwork, splitList } from './hardware.ts';
import { readImage } from './image.ts';
import { CONTROL_PLANE_LABEL, DEPLOYMENT_NAME_LABEL } from './kinds.ts';
import { proxmoxMachineSpecSchema, type ProxmoxMachineSpec, type optionsSchema } from './schemas/machine.ts';

/** What a ProxmoxMachine or a template says by itself. */
export interface DeclaredMachine {
  vm: VmSpec;
  cloudConfig?: string;
  imageFileUrl?: string;
  pins: Pick<SchedulingRules, 'node' | 'vmID' | 'storage'>;
  failureDomain?: string;
  providerID?: string;
  /** For the spec that it was read from. */
  report: Report;
}

/** What the objects around a machine add to it. */
export interface MachineContext {
  namespace: string;
  cluster: Cluster;
  annotations: Annotations;
  /** The spread group within the cluster, unless an annotation names another. */
  group?: string;
  failureDomain?: string;
  preferredHost?: string;
  bootstrapSecret?: string;
  cloudInit?: SecretKeyRef;
}

const FOR_POOLS = [
  'slipway/zones',
  'slipway/drain-timeout',
  'slipway/update',
  'slipway/heal-after',
  'slipway/boot-time',
];

const schema = objectOf({ spec: proxmoxMachineSpecSchema });

export function readProxmoxMachine(
  { name, value, report }: ManifestObject,
  files?: LocalFiles,
): DeclaredMachine | undefined {
  if (name.split('.').some((label) => label.length > 63)) {
    report.at('metadata', 'name').problem("is too long for the guest's host name. Shorten it to 63 characters.");
  }
  const spec = parseShape(schema, value, report)?.spec;
  return spec && readDeclaredMachine(spec, report.at('spec'), files);
}

export function readDeclaredMachine(
  spec: ProxmoxMachineSpec,
  report: Report,
  files?: LocalFiles,
): DeclaredMachine | undefined {
  // CAPPX, which ran as root, could build VMs that Slipway cannot. They must still be taken over.
  const building = spec.providerID ? forgiving(report, 'It is accepted here because the VM exists.') : report;
  const { image, fileUrl: imageFileUrl } = readImage(
    spec.image,
    { report: report.at('image'), building: building.at('image'), exists: !!spec.providerID },
    files,
  );
  const hardware = readHardware(spec.hardware, report.at('hardware'));
  const network = readNetwork(spec.network, report.at('network'));
  const options = readOptions(spec.options, hardware, building.at('options'));
  const cloudConfig = readCloudConfig(spec.cloudInit, building.at('cloudInit'));
  const providerID = spec.providerID && readProviderId(spec.providerID, report.at('providerID'));
  if (spec.vmID && spec.vmID < 100) report.at('vmID').problem('is reserved by Proxmox. Use 100 or more, or remove it.');
  const pins = compact({ node: spec.node, vmID: spec.vmID || undefined, storage: spec.storage });
  const rest = compact({ cloudConfig, imageFileUrl, pins, providerID, failureDomain: spec.failureDomain, report });
  return image && { vm: { image, hardware, network, options }, ...rest };
}

/** `whose` names machines whose names never return, so that nothing would ever come back for a volume. */
export function refuseVolumes({ vm, report }: DeclaredMachine, whose: string, cure: string): void {
  for (const [index, { name }] of vm.hardware.extraDisks.entries()) {
    const at = report.at('hardware', 'extraDisks', index, 'name');
    if (name) at.problem(`makes a volume, which comes back with a machine's name, and ${whose} get new names. ${cure}`);
  }
}

/** For the machines of a Kubernetes cluster. */
export const USE_PERSISTENT_VOLUMES = 'Remove it, and keep the data in a PersistentVolume.';

function readProviderId(text: string, report: Report): string | undefined {
  const uuid = /^proxmox:\/\/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$/.exec(text.trim().toLowerCase())?.[1];
  if (uuid) return providerIdOf(uuid);
  return void report.problem('must be proxmox:// and the SMBIOS UUID of an existing VM. Remove it to build a new one.');
}

/** The labels and annotations of a ProxmoxMachine, over those of its Machine. */
export function readMarks(
  own: ManifestObject,
  machine?: ManifestObject,
  readByCaller: string[] = [],
): Pick<MachineContext, 'annotations' | 'group'> {
  const annotations: Annotations = {};
  for (const { annotations: given, report } of machine ? [machine, own] : [own]) {
    Object.assign(annotations, readAnnotations(given, report.at('metadata'), readByCaller));
    for (const key of FOR_POOLS.filter((one) => one in given)) {
      report.at('metadata', 'annotations', key).note('has no effect on a single machine: it is for pools.');
    }
  }
  const labels = { ...machine?.labels, ...own.labels };
  const isControlPlane = [own, machine].some((object) => object && hasLabel(object, CONTROL_PLANE_LABEL));
  return { annotations, group: isControlPlane ? 'control-plane' : labels[DEPLOYMENT_NAME_LABEL] || undefined };
}

/** A label that is written with no value at all counts too. */
export const hasLabel = ({ labels, report }: Pick<ManifestObject, 'labels' | 'report'>, label: string): boolean =>
  label in labels || report.at('metadata', 'labels', label).spelling() !== undefined;

export function assembleMachine(declared: DeclaredMachine, context: MachineContext): MachineSpec {
  const { namespace, cluster, bootstrapSecret, cloudInit } = context;
  const annotations = { ...cluster.annotations, ...context.annotations };
  const bootstrap = bootstrapSecret ? { namespace, name: bootstrapSecret, key: 'value' } : undefined;
  return compact({
    cluster: cluster.spec,
    vm: compact({ ...declared.vm, bootstrap, cloudInit }),
    scheduling: schedulingRules(declared, { ...context, annotations }),
    providerID: declared.providerID,
    ejectSeed: annotations.ejectSeed,
    imageFileUrl: declared.imageFileUrl,
  });
}

function schedulingRules(declared: DeclaredMachine, context: MachineContext): SchedulingRules {
  const { pins, providerID, report } = declared;
  const { nodeRegex, vmidRange, vmidRegex } = context.annotations;
  const { cpuOvercommit, memoryOvercommit, diskOvercommit, buildsPerStorage } = context.annotations;
  const settings = {
    ...context.cluster.settings,
    ...compact({ cpuOvercommit, memoryOvercommit, diskOvercommit, buildsPerStorage }),
  };
  const domain = context.failureDomain || declared.failureDomain;
  if (domain && pins.node && domain !== pins.node && !providerID) {
    report.at('node').problem(`contradicts the failureDomain "${domain}", which also names a host. Remove one.`);
  }
  return compact({
    ...pins,
    hosts: domain ? [domain] : undefined,
    preferredHost: context.preferredHost,
    nodeRegex,
    vmidRange,
    vmidRegex,
    spread: spreadOf(context),
    settings: Object.keys(settings).length > 0 ? settings : undefined,
  });
}

/** Machines that ask to be spread and are in no group make one of their own, for the whole cluster. */
function spreadOf({ namespace, cluster, annotations, group }: MachineContext): SchedulingRules['spread'] {
  const { spread, spreadGroup = group } = annotations;
  if (spread === 'none' || !(spread ?? spreadGroup)) return undefined;
  return { group: [namespace, cluster.spec.name, spreadGroup].filter(Boolean).join('/'), hard: spread === 'hard' };
}

const ROOT_ONLY =
  'can be set only by root@pam, never with an API token. Remove it, or set it on a template and use image.template.';

function readOptions(given: z.infer<typeof optionsSchema> = {}, hardware: Hardware, report: Report): Options {
  const { arch, hugePages, keepHugePages, vmGenerationID, lock, template, tags = [], ...options } = compact(given);
  if (arch === 'aarch64') report.at('arch').problem(ROOT_ONLY);
  if (hugePages !== undefined) report.at('hugePages').problem(ROOT_ONLY);
  if (keepHugePages) report.at('keepHugePages').problem(ROOT_ONLY);
  if (vmGenerationID && vmGenerationID !== '1') report.at('vmGenerationID').problem(ROOT_ONLY);
  if (lock) report.at('lock').problem('would leave a VM that can be neither started nor deleted. Remove it.');
  if (template) report.at('template').problem('would make a template, which cannot be started. Remove it.');
  if (/^\s*slipway-unfinished uuid=/.test(options.description ?? '')) {
    report.at('description').problem('begins as the mark of a VM that Slipway has yet to finish. Begin it otherwise.');
  }
  checkAgainstHardware(options, hardware, report);
  const allTags = tags.flatMap((text, index) => readTags(text, report.at('tags', index)));
  return compact({
    ...options,
    vcpus: options.vcpus || undefined,
    tags: allTags.length > 0 ? [...new Set(allTags)] : undefined,
  });
}

function checkAgainstHardware({ balloon = 0, vcpus = 0 }: Options, hardware: Hardware, report: Report): void {
  const cpus = hardware.cpu * hardware.sockets;
  if (vcpus > cpus) report.at('vcpus').problem(`is more than the ${cpus} of hardware.cpu × sockets. Lower it.`);
  if (balloon > hardware.memory) {
    report.at('balloon').problem(`is more than the ${hardware.memory} MiB of hardware.memory. Lower it.`);
  }
}

function readTags(text: string, report: Report): string[] {
  const tags = splitList(text);
  if (!tags.every((tag) => /^\w[\w+.-]*$/.test(tag))) {
    report.problem('is no Proxmox tag. Use letters, digits and "_", and after the first also "+", "." and "-".');
  } else if (tags.some((tag) => /^slipway(\.group|\.template)?-.*[0-9a-f]{12}$/i.test(tag))) {
    report.problem("looks like one of the tags by which Slipway knows a machine's VM. Remove it.");
  }
  return tags;
}
