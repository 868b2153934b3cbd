// Turns a machine's spec into Proxmox's options.
import { fixedAddressesOf, withLeases } from '../../core/addresses/on-vm.ts';
import { normalized } from '../../core/addresses/ranges.ts';
import type { DesiredVm } from '../../core/machine/attempt.ts';
import type { Claim } from '../../core/machine/claim.ts';
import type { IpConfig, NetworkDevice, Options, VmSpec } from '../../core/machine/spec.ts';
import { editProperties, formatProperties, parseProperties, type Params } from '../client/encoding.ts';
import { addressTag, derivedMac, groupTag, machineTag, seedFileName } from '../marks.ts';
import { controllerFor, drivesFor } from './disks.ts';

/** What the web interface picks. The API's own default, kvm64, is too old for several current distributions. */
const DEFAULT_CPU = 'x86-64-v2-AES';

export const tagOf = ({ cluster, ref }: DesiredVm): string => machineTag(cluster, ref);

const seedVolumeOf = (desired: DesiredVm, { uuid, placement }: Claim): string =>
  `${placement.isoStorage}:iso/${seedFileName(tagOf(desired), uuid)}`;

export const clonesOthersTemplate = ({ vm }: DesiredVm): boolean => 'template' in vm.image;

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
export function settingsOf(desired: DesiredVm, claim: Claim): Params {
  const { hardware, options } = desired.vm;
  return {
    name: desired.ref.name,
    smbios1: formatProperties(undefined, { uuid: claim.uuid, serial: desired.seedKey }),
    cores: hardware.cpu,
    sockets: hardware.sockets,
    memory: hardware.memory,
    cpu: hardware.cpuType ?? (clonesOthersTemplate(desired) ? undefined : DEFAULT_CPU),
    cpulimit: hardware.cpuLimit,
    bios: hardware.bios,
    machine: hardware.pciDevices.some(({ pcie }) => pcie) ? 'q35' : undefined,
    agent: 'enabled=1',
    scsihw: controllerFor([hardware.diskOptions, ...hardware.extraDisks]) ?? 'virtio-scsi-pci',
    serial0: 'socket',
    vga: 'serial0',
    [drivesFor(desired.vm, claim.placement).seed]: formatProperties(seedVolumeOf(desired, claim), {
      media: 'cdrom',
    }),
    ...indexed('net', nicsOf(desired.vm, claim.uuid), formatNic),
    ...indexed('hostpci', hardware.pciDevices, (device) => formatProperties(undefined, { ...device })),
    ...optionsOf(options),
  };
}

/** The machine type for PCI Express, with the version and the options of the one that the VM has. */
export function asQ35(machine: string | undefined): string {
  const { type = '' } = parseProperties(machine, 'type');
  if (machine && type.includes('q35')) return machine;
  return editProperties(machine, 'type', {
    type: type.startsWith('pc-') ? type.replace(/^pc-(i440fx-)?/, 'pc-q35-') : 'q35',
  });
}

export function tagsOf(desired: DesiredVm): string[] {
  const { spread, vm, leases = [] } = desired;
  const addresses = fixedAddressesOf(withLeases(vm, leases)).map(({ nic, address }) =>
    addressTag(nic, normalized(address)),
  );
  return [tagOf(desired), ...(spread ? [groupTag(spread.group)] : []), ...addresses, ...(vm.options.tags ?? [])];
}

/** What is set last: the boot order, which a new CD-ROM disturbs, and the description, which ends the mark. */
export function finishOf({ ref, cluster, vm }: DesiredVm, bootOrder: string[]): Params {
  return {
    boot: `order=${bootOrder.join(';')}`,
    description: vm.options.description || `Slipway machine ${ref.namespace}/${ref.name} of cluster ${cluster}`,
    protection: vm.options.protection,
  };
}

const indexed = <Device>(prefix: string, devices: Device[], format: (device: Device) => string): Params =>
  Object.fromEntries(devices.map((device, index) => [`${prefix}${index}`, format(device)]));

function formatNic(nic: NetworkDevice & Pick<Nic, 'mac'>): string {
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

/** Proxmox's key for each option that is one plain value. */
export const OPTION_KEYS = {
  ...{ acpi: 'acpi', kvm: 'kvm', reboot: 'reboot', tablet: 'tablet', numa: 'numa' },
  ...{ balloon: 'balloon', shares: 'shares', vcpus: 'vcpus' },
  ...{ localTime: 'localtime', onBoot: 'onboot', timeDriftFix: 'tdf', osType: 'ostype' },
} satisfies Partial<Record<keyof Options, string>>;

const optionsOf = (options: Options): Params =>
  Object.fromEntries(
    Object.entries(OPTION_KEYS).map(([name, key]) => [key, options[name as keyof typeof OPTION_KEYS]]),
  );
