import ipaddr from 'ipaddr.js';
import { isIP } from 'node:net';
import type { z } from 'zod';
import type {
  DiskOptions,
  ExtraDisk,
  Hardware,
  NetworkDevice,
  IpConfig,
  Network,
  Route,
} from '../../core/machine/spec.ts';
import { GiB, MiB, parseSize } from '../../core/sizes.ts';
import type { Report } from '../problems.ts';
import { compact } from '../shape.ts';
import type { diskOptionsSchema, hardwareSchema, networkSchema } from './schemas/hardware.ts';

export function readHardware(hardware: z.infer<typeof hardwareSchema>, report: Report): Hardware {
  const { sockets = 1, diskOptions = {}, extraDisks = [], extraNetworkDevices = [], pciDevices = [] } = hardware;
  checkBootDisk(hardware.disk, report.at('disk'));
  for (const [index, { name }] of extraDisks.entries()) {
    if (name && extraDisks.slice(0, index).some((disk) => disk.name === name))
      report.at('extraDisks', index, 'name').problem(`is also the name of an earlier disk. Give each its own.`);
  }
  if (!/^[\w.,;=+-]*$/.test(hardware.cpuType ?? '')) {
    report.at('cpuType').problem('is no CPU type. Give one such as host or x86-64-v2-AES.');
  }
  return compact({
    ...hardware,
    sockets,
    diskOptions: Object.keys(diskOptions).length > 0 ? withDiscardAsFlag(diskOptions) : undefined,
    networkDevice: readDevice(hardware.networkDevice, report.at('networkDevice')),
    extraDisks: extraDisks.map((disk, index) =>
      readExtraDisk(withDiscardAsFlag(disk), report.at('extraDisks', index, 'size')),
    ),
    extraNetworkDevices: extraNetworkDevices.map(({ ipConfig, ...device }, index) => {
      const at = report.at('extraNetworkDevices', index);
      return compact({ ...readDevice(device, at), ipConfig: ipConfig && readIpConfig(ipConfig, at.at('ipConfig')) });
    }),
    pciDevices: pciDevices.map(compact),
  });
}

function withDiscardAsFlag<Disk extends z.infer<typeof diskOptionsSchema>>(
  disk: Disk,
): Omit<Disk, 'discard'> & DiskOptions {
  const { discard } = disk;
  return compact({ ...disk, discard: typeof discard === 'string' ? discard === 'on' : discard });
}

function checkBootDisk(text: string, report: Report): void {
  const size = parseSize(text);
  if (!size) return report.problem('is larger than any disk. Give a size such as 50G.');
  if (size.bytes >= MiB || (size.grow && size.bytes === 0)) return;
  report.problem('is less than 1M: a size with no unit is in bytes. Give one such as 50G.');
}

function readExtraDisk(disk: ExtraDisk, report: Report): ExtraDisk {
  const size = parseSize(disk.size);
  const gibibytes = size && !size.grow ? size.bytes / GiB : 0;
  if (gibibytes === 0 || !Number.isInteger(gibibytes)) report.problem('must be whole GiB with no "+", such as 100G.');
  return compact({ ...disk, size: `${gibibytes}G` });
}

/** As in CAPPX, a zero means unset: Proxmox takes no tag or MTU of 0. */
function readDevice(device: NetworkDevice, report: Report): NetworkDevice {
  const macAddr = device.macAddr?.trim().toUpperCase().replaceAll('-', ':');
  if (macAddr && !/^[0-9A-F][02468ACE](:[0-9A-F]{2}){5}$/.test(macAddr)) {
    report.at('macAddr').problem('is no unicast MAC address. Write it like BC:24:11:00:00:01, the first pair even.');
  }
  return compact({
    ...device,
    macAddr,
    mtu: device.mtu || undefined,
    queues: device.queues || undefined,
    tag: device.tag || undefined,
    trunks: device.trunks?.length ? device.trunks : undefined,
  });
}

const FAMILIES = [
  { version: 4, address: 'ip', gateway: 'gateway', bits: 32, modes: ['dhcp'], example: '192.0.2.10/24' },
  { version: 6, address: 'ip6', gateway: 'gateway6', bits: 128, modes: ['dhcp', 'auto'], example: '2001:db8::10/64' },
] as const;

type Family = (typeof FAMILIES)[number];

export function readNetwork(network: z.infer<typeof networkSchema> = {}, report: Report): Network {
  const servers = splitList(network.nameServer);
  const domains = splitList(network.searchDomain);
  if (!servers.every((server) => isIP(server))) {
    report.at('nameServer').problem('must be IP addresses, separated by spaces.');
  }
  if (!domains.every((domain) => /^[\w.-]+$/.test(domain))) {
    report.at('searchDomain').problem('must be domain names, separated by spaces.');
  }
  return compact({
    ipConfig: readIpConfig(network.ipConfig ?? {}, report.at('ipConfig')),
    nameServer: servers.join(' '),
    searchDomain: domains.join(' '),
  });
}

/** Proxmox separates the items of a list by any of these. */
export const splitList = (text = ''): string[] => text.split(/[\s,;]+/).filter(Boolean);

function readIpConfig(given: IpConfig, report: Report): IpConfig {
  const routes = given.routes?.map((route, index) => readRoute(route, report.at('routes', index)));
  return FAMILIES.reduce<IpConfig>(
    (config, family) => ({ ...config, ...readFamily(given, family, report) }),
    routes?.length ? { routes } : {},
  );
}

function readRoute(route: Route, report: Report): Route {
  const via = route.via.trim().toLowerCase();
  const version = via.includes('%') ? 0 : isIP(via);
  const to = route.to
    .trim()
    .toLowerCase()
    .replace(/^default$/, version === 6 ? '::/0' : '0.0.0.0/0');
  if (!version) report.at('via').problem('must be an IP address, with no prefix length.');
  if (!isIP(to.split('/')[0] ?? '') || !ipaddr.isValidCIDR(to)) {
    report.at('to').problem('must be a network with its prefix length, such as 10.8.0.0/16, or default.');
    return route;
  }
  const [address, prefix] = ipaddr.parseCIDR(to);
  const network = (address.kind() === 'ipv4' ? ipaddr.IPv4 : ipaddr.IPv6).networkAddressFromCIDR(to).toString();
  if (network !== address.toString())
    report.at('to').problem(`is not where its network begins. Write ${network}/${prefix}.`);
  if (version && address.kind() !== `ipv${version}`)
    report.at('via').problem('must be of the same IP version as "to".');
  return { ...route, to, via };
}

function readFamily(given: IpConfig, family: Family, report: Report): IpConfig {
  const address = given[family.address]?.trim().toLowerCase();
  const gateway = given[family.gateway]?.trim().toLowerCase();
  if (!address || family.modes.some((mode) => mode === address)) {
    if (gateway) report.at(family.gateway).note(`is not used, since ${family.address} is no static address.`);
    return compact({ [family.address]: address });
  }
  const [, host = '', prefix] = /^([^/%]+)\/(\d{1,3})$/.exec(address) ?? [];
  if (isIP(host) !== family.version || Number(prefix) > family.bits) {
    const forms = `an IPv${family.version} address with its prefix length, such as ${family.example}`;
    report.at(family.address).problem(`must be ${forms}, or ${family.modes.join(' or ')}.`);
    return {};
  }
  if (gateway && isIP(gateway) !== family.version) {
    report.at(family.gateway).problem(`must be an IPv${family.version} address, with no prefix length.`);
  }
  return compact({ [family.address]: address, [family.gateway]: gateway });
}

/** One spelling for each static address; undefined for `dhcp` and `auto`. */
export function staticAddress(cidr = ''): string | undefined {
  return ipaddr.isValidCIDR(cidr) ? ipaddr.parseCIDR(cidr)[0].toString() : undefined;
}
