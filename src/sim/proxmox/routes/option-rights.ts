import { ApiError, denied } from '../errors.ts';
import { isCdrom, isCloudInit, isDriveKey, isNicKey, readDrive, readNic } from '../schema/devices.ts';
import { splitList } from '../schema/formats.ts';
import { splitProperties } from '../schema/property-string.ts';
import type { Call } from './route.ts';

/** An option that is not listed here is root's alone. Names stand without their index. */
const optionsByPrivilege = {
  CPU: 'cores cpu cpulimit cpuunits numa smp sockets vcpus',
  Memory: 'allow-ksm balloon memory shares',
  Disk: 'boot bootdisk virtiofs vmstatestorage',
  Network: 'net',
  HWType: 'acpi audio hostpci hotplug kvm machine rng scsihw serial smbios tablet usb vga watchdog',
  Options:
    'agent autostart bios description freeze keyboard localtime migrate_downtime migrate_speed name onboot ostype protection reboot startdate startup tags tdf template',
  'Cloudinit Network': 'cicustom cipassword citype ciupgrade ciuser ipconfig nameserver searchdomain sshkeys',
};

const privilegesByOption = new Map(
  Object.entries(optionsByPrivilege).flatMap(([privileges, options]) =>
    options.split(' ').map((option) => [option, privileges.split(' ')] as const),
  ),
);

function privilegesFor(key: string, value: string): string[] | undefined {
  if (!isDriveKey(key)) return privilegesByOption.get(key.replace(/\d+$/, ''));
  const drive = readDrive(value);
  return [isCdrom(drive) || isCloudInit(drive) ? 'CDROM' : 'Disk'];
}

/** The right to set an option to this value, or to remove that value. Rights on the `pool` of a create count. */
export function checkOptionRights(call: Call, key: string, value: string): void {
  const { caller, vmid, params } = call;
  if (caller.isRoot) return;
  const privileges = privilegesFor(key, value)?.map((name) => `VM.Config.${name}`);
  if (!privileges) throw new ApiError(`only root can set '${key}' config`);
  if (!params.pool || !caller.canAny(`/pool/${params.pool}`, privileges)) caller.require(`/vms/${vmid}`, ...privileges);
  if (key === 'startup') caller.require('/', 'Sys.Modify');
  if (isNicKey(key)) checkBridgeRights(call, value);
  if (/^(serial|usb|hostpci)\d+$/.test(key)) checkDeviceRights(call, key, value);
}

export function checkBridgeRights({ caller }: Call, nic: string): void {
  const { bridge, tag } = readNic(nic);
  if (bridge) caller.require(`/sdn/zones/localnetwork/${bridge}${tag ? `/${tag}` : ''}`, 'SDN.Use');
}

function checkDeviceRights({ caller }: Call, key: string, value: string): void {
  const { host, mapping } = splitProperties(value, 'host');
  const isPci = key.startsWith('hostpci');
  if (host && host !== 'socket' && host !== 'spice') {
    throw new ApiError(`only root can set '${key}' config for ${isPci ? 'non-mapped' : 'real'} devices`);
  }
  if (mapping) caller.require(`/mapping/${isPci ? 'pci' : 'usb'}/${mapping}`, 'Mapping.Use');
}

export function checkTagRights({ cluster, caller, vmid }: Call, before = '', after = ''): void {
  caller.require(`/vms/${vmid}`, 'VM.Config.Options');
  const changed = cluster.config.registeredTags.find(
    (tag) => splitList(before).includes(tag) !== splitList(after).includes(tag),
  );
  if (changed && !caller.can('/', 'Sys.Modify')) throw denied(`/, Sys.Modify for modifying tag '${changed}'`);
}
