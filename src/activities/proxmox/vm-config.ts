// Turns a machine's spec into Proxmox's options.
import { formatProperties, type Params } from '../../clients/proxmox/encoding.ts';
import type { Blueprint } from '../../model/attempt.ts';
import type { Hardware, IpConfig, NetworkDevice, Options, VmSpec } from '../../model/machine-spec.ts';
import type { Claim } from '../../model/machine.ts';
import { GiB, parseSize } from '../../model/sizes.ts';
import { derivedMac, groupTag, machineTag, seedFileName } from './marks.ts';

/** On virtio-scsi, the one bus that every cloud kernel has, and out of the way of any template's disks. */
const SEED_DRIVE = 'scsi30';
/** What the web interface picks. The API's own default, kvm64, is too old for several current distributions. */
const DEFAULT_CPU = 'x86-64-v2-AES';
/** Leaves room for the disks of a template that Slipway did not make. */
const FIRST_EXTRA_DISK_AFTER_TEMPLATE = 15;

export const tagOf = ({ cluster, ref }: Blueprint): string => machineTag(cluster, ref);

export const seedVolumeOf = (blueprint: Blueprint, { uuid, placement }: Claim): string =>
  `${placement.isoStorage}:iso/${seedFileName(tagOf(blueprint), uuid)}`;

export const clonesOthersTemplate = ({ vm }: Blueprint): boolean => 'template' in vm.image;

export function nicsOf({ hardware, network }: VmSpec, uuid: string): (NetworkDevice & Nic)[] {
  const devices = [{ ...hardware.networkDevice, ipConfig: network.ipConfig }, ...hardware.extraNetworkDevices];
  return devices.map((device, index) => ({
    ...device,
    mac: device.macAddr?.toUpperCase() ?? derivedMac(uuid, index),
    ipConfig: device.ipConfig ?? {},
  }));
}

interface Nic {
  mac: string;
  ipConfig: IpConfig;
}

/** All that can be set at any time. An option that the spec leaves out is there, as undefined. */
export function settingsOf(blueprint: Blueprint, claim: Claim): Params {
  const { hardware, options } = blueprint.vm;
  return {
    name: blueprint.ref.name,
    smbios1: formatProperties(undefined, { uuid: claim.uuid }),
    cores: hardware.cpu,
    sockets: hardware.sockets,
    memory: hardware.memory,
    cpu: hardware.cpuType ?? (clonesOthersTemplate(blueprint) ? undefined : DEFAULT_CPU),
    cpulimit: hardware.cpuLimit,
    bios: hardware.bios,
    machine: hardware.pciDevices.some(({ pcie }) => pcie) ? 'q35' : undefined,
    agent: 'enabled=1',
    scsihw: 'virtio-scsi-pci',
    serial0: 'socket',
    vga: 'serial0',
    [SEED_DRIVE]: formatProperties(seedVolumeOf(blueprint, claim), { media: 'cdrom' }),
    ...indexed('net', nicsOf(blueprint.vm, claim.uuid).map(formatNic)),
    ...indexed(
      'hostpci',
      hardware.pciDevices.map((device) => formatProperties(undefined, { ...device })),
    ),
    ...optionsOf(options),
  };
}

export function tagsOf(blueprint: Blueprint): string {
  const { spread, vm } = blueprint;
  return [tagOf(blueprint), ...(spread ? [groupTag(spread.group)] : []), ...(vm.options.tags ?? [])].join(';');
}

/** What is set last: the boot order, which a new CD-ROM disturbs, and the description, which ends the mark. */
export function finishOf({ ref, cluster, vm }: Blueprint, bootDisk: string): Params {
  return {
    boot: `order=${bootDisk}`,
    description: vm.options.description || `Slipway machine ${ref.namespace}/${ref.name} of cluster ${cluster}`,
    protection: vm.options.protection,
  };
}

/** The disks to allocate besides the boot disk. */
export function newDisksOf(blueprint: Blueprint, storage: string): Params {
  const { extraDisks, bios }: Hardware = blueprint.vm.hardware;
  const disks = extraDisks.map((disk) => `${disk.storage ?? storage}:${wholeGiB(disk.size)}`);
  return {
    ...indexed('scsi', disks, clonesOthersTemplate(blueprint) ? FIRST_EXTRA_DISK_AFTER_TEMPLATE : 1),
    ...(bios === 'ovmf' && { efidisk0: `${storage}:1,efitype=4m,pre-enrolled-keys=0` }),
  };
}

export const importedDisk = (storage: string, image: string): string =>
  formatProperties(`${storage}:0`, { 'import-from': image });

const wholeGiB = (size: string): number => Math.ceil((parseSize(size)?.bytes ?? 0) / GiB);

const indexed = (prefix: string, values: string[], first = 0): Params =>
  Object.fromEntries(values.map((value, index) => [`${prefix}${first + index}`, value]));

function formatNic(nic: NetworkDevice & Nic): string {
  return formatProperties(`${nic.model}=${nic.mac}`, {
    bridge: nic.bridge,
    firewall: nic.firewall,
    link_down: nic.linkDown,
    mtu: nic.mtu,
    queues: nic.queues,
    rate: nic.rate,
    tag: nic.tag,
    trunks: nic.trunks?.join(';') || undefined,
  });
}

function optionsOf(options: Options): Params {
  const { acpi, kvm, reboot, tablet, numa, balloon, shares, vcpus } = options;
  const renamed = { localtime: options.localTime, onboot: options.onBoot, tdf: options.timeDriftFix };
  return { acpi, kvm, reboot, tablet, numa, balloon, shares, vcpus, ...renamed, ostype: options.osType };
}
