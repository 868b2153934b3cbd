import { z } from 'zod';
import { DISK_CACHES, NIC_MODELS, VOLUME_NAME } from '../../../core/machine/spec.ts';
import { either } from '../../shape.ts';
import { count, flag, proxmoxName, text } from './fields.ts';

const NETWORK_DEVICE = { model: 'virtio', bridge: 'vmbr0', firewall: true } as const;
const HARDWARE = { cpu: 2, memory: 4096, disk: '50G', networkDevice: NETWORK_DEVICE };

const size = z
  .string()
  .regex(/^\+?\d+(\.\d+)?[KMGT]?$/, 'is no size. Write a number and then K, M, G or T (powers of 1024), such as 100G.');

const route = z.strictObject({
  to: z.string().describe('A network with its prefix length, or default.'),
  via: z.string().describe("The router's address."),
  metric: count('Of two routes to one network, the one with the lower metric is used.', 4_294_967_295),
});

const ipConfigSchema = z
  .strictObject({
    ip: text('An IPv4 address with its prefix length, or dhcp.'),
    gateway: text('The IPv4 gateway, for a static address.'),
    ip6: text('An IPv6 address with its prefix length, dhcp or auto.'),
    gateway6: text('The IPv6 gateway, for a static address.'),
    routes: z.array(route).optional().describe('Further routes in the guest.'),
  })
  .describe("The device's addresses. Default: IPv4 by DHCP.");

export const networkSchema = z
  .strictObject({
    ipConfig: ipConfigSchema.optional(),
    nameServer: text('The addresses of DNS servers, separated by spaces.'),
    searchDomain: text('DNS search domains, separated by spaces.'),
  })
  .describe("The guest's network settings, for its first device.");

const networkDeviceSchema = z.strictObject({
  model: z.enum(NIC_MODELS).default(NETWORK_DEVICE.model).describe('The card emulated.'),
  bridge: proxmoxName.min(1).default(NETWORK_DEVICE.bridge).describe('A bridge or an SDN vnet.'),
  firewall: z.boolean().default(NETWORK_DEVICE.firewall).describe("Pass traffic through Proxmox's firewall."),
  linkDown: flag('Start with the cable unplugged.'),
  macAddr: text('The MAC address. Default: a generated one.'),
  mtu: count("The MTU, in Proxmox and in the guest; 1 takes the bridge's.", 65520),
  queues: count('The number of packet queues.', 64),
  rate: z
    .string()
    .regex(/^(\d+(\.\d*)?|\.\d+)$/, 'must be megabytes a second as a plain number, such as "12.5".')
    .optional()
    .describe('A limit in megabytes a second.'),
  tag: count('The VLAN tag.', 4094),
  trunks: z.array(z.int().min(1).max(4094)).optional().describe('The VLANs to pass through.'),
});

export const diskOptionsSchema = z.strictObject({
  discard: either(z.boolean(), z.enum(['on', 'ignore']))
    .optional()
    .describe('Give freed space back to the storage. Default: on.'),
  ssd: flag('Show it to the guest as an SSD.'),
  iothread: flag('Give it an I/O thread. The controller is then virtio-scsi-single.'),
  backup: flag('Include it in backups. Default: true.'),
  cache: z.enum(DISK_CACHES).optional().describe("The host's cache mode. Default: none."),
});

const extraDisk = diskOptionsSchema.extend({
  name: z
    .string()
    .regex(
      VOLUME_NAME,
      "is the disk's serial number. Give at most 20 small letters, digits and inner hyphens, such as data.",
    )
    .optional()
    .describe('Makes it the volume MACHINE-NAME, which outlives its VM. It is also the serial number in the guest.'),
  size: size.describe('Whole GiB, such as 100G.'),
  storage: proxmoxName.optional().describe("Default: the boot disk's storage."),
});

const pciDevice = z.strictObject({
  mapping: proxmoxName.min(1).describe('A PCI resource mapping of the datacenter.'),
  pcie: flag('Attach it as PCI Express.'),
  mdev: proxmoxName.optional().describe('The type of mediated device, such as a vGPU profile.'),
});

export const hardwareSchema = z
  .strictObject({
    memory: z.int().min(16).default(HARDWARE.memory).describe('Memory in MiB.'),
    cpu: z.int().min(1).default(HARDWARE.cpu).describe('Cores per socket.'),
    sockets: z.int().min(1).optional().describe('CPU sockets. Default: 1.'),
    cpuType: text('The CPU emulated, such as host or x86-64-v2-AES.'),
    cpuLimit: count("A limit on CPU time, in the host's CPUs; 0 is none.", 128),
    bios: z.enum(['seabios', 'ovmf']).optional().describe('The firmware. ovmf is UEFI, and gets an EFI disk.'),
    disk: size.default(HARDWARE.disk).describe("The boot disk's size, or with a leading + what to add to the image's."),
    diskOptions: diskOptionsSchema.optional().describe("The boot disk's options."),
    networkDevice: networkDeviceSchema.default(NETWORK_DEVICE).describe('The first network device.'),
    extraDisks: z
      .array(extraDisk)
      .max(28)
      .optional()
      .describe('Further disks. One with no name is deleted with its VM.'),
    extraNetworkDevices: z
      .array(networkDeviceSchema.extend({ ipConfig: ipConfigSchema.optional() }))
      .max(31)
      .optional()
      .describe('Further network devices.'),
    pciDevices: z.array(pciDevice).max(16).optional().describe('Host devices to pass through.'),
  })
  .default(HARDWARE)
  .describe("The VM's hardware.");
