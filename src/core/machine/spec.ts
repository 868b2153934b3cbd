// Field names follow ProxmoxMachine's, so that a message about a field can quote its path. Defaults are filled in.
import { z } from 'zod';
import { addressSourcesSchema, ipPoolSchema } from '../addresses/leases.ts';
import { connectionSchema, secretKeyRefSchema } from '../connection.ts';
import { catalogueEntrySchema, imageSpecSchema } from '../image.ts';
import { kubeadmSchema } from '../kubernetes/node.ts';
import { fileStorageSchema, schedulingRulesSchema } from '../scheduler/rules.ts';
import { flag, number, numbers, text, texts } from '../schema.ts';
import { parseSize } from '../sizes.ts';

/** A disk's name is its serial number, which has 20 bytes. */
export const VOLUME_NAME = /^[a-z0-9]([a-z0-9-]{0,18}[a-z0-9])?$/;

/** Those that a manifest can name. Proxmox has more. */
export const NIC_MODELS = ['e1000', 'virtio', 'rtl8139', 'vmxnet3'] as const;

const networkDevice = z.strictObject({
  model: text,
  bridge: text,
  firewall: flag,
  linkDown: flag.optional(),
  macAddr: text.optional(),
  mtu: number.optional(),
  queues: number.optional(),
  rate: text.optional(),
  tag: number.optional(),
  trunks: numbers.optional(),
});
export type NetworkDevice = z.infer<typeof networkDevice>;

/** `to` is a CIDR. */
const route = z.strictObject({ to: text, via: text, metric: number.optional() });
export type Route = z.infer<typeof route>;

/** `ip` is a CIDR or `dhcp`; `ip6` a CIDR, `dhcp` or `auto`. With neither, the NIC uses DHCP for IPv4. */
const ipConfig = z
  .strictObject({ ip: text, gateway: text, ip6: text, gateway6: text, routes: z.array(route) })
  .partial();
export type IpConfig = z.infer<typeof ipConfig>;

export const DISK_CACHES = ['none', 'writethrough', 'writeback', 'unsafe', 'directsync'] as const;

/** Absent means Proxmox's default, except that `discard` is then on. */
const diskOptions = z
  .strictObject({ discard: flag, ssd: flag, iothread: flag, backup: flag, cache: z.enum(DISK_CACHES) })
  .partial();
export type DiskOptions = z.infer<typeof diskOptions>;

export const DISK_OPTIONS = diskOptions.keyof().options;

const size = text.refine(parseSize, 'must be a size, such as 50G');

const extraDisk = diskOptions.extend({
  /** With one it is a volume, and outlives its VM. */
  name: text.regex(VOLUME_NAME).optional(),
  /** Whole GiB are what Proxmox allocates; written like `100G`. */
  size,
  /** Default: the storage of the boot disk. */
  storage: text.optional(),
});
export type ExtraDisk = z.infer<typeof extraDisk>;

/** `mapping` is a resource mapping of the datacenter. */
const pciDevice = z.strictObject({ mapping: text, pcie: flag.optional(), mdev: text.optional() });
export type PciDevice = z.infer<typeof pciDevice>;

const hardware = z.strictObject({
  /** MiB. */
  memory: number,
  /** Cores per socket. */
  cpu: number,
  sockets: number,
  cpuType: text.optional(),
  cpuLimit: number.optional(),
  bios: z.enum(['seabios', 'ovmf']).optional(),
  /** `50G`, or `+10G` for that much more than the image. */
  disk: size,
  /** The boot disk's. */
  diskOptions: diskOptions.optional(),
  networkDevice,
  extraDisks: z.array(extraDisk),
  extraNetworkDevices: z.array(networkDevice.extend({ ipConfig: ipConfig.optional() })),
  pciDevices: z.array(pciDevice),
});
export type Hardware = z.infer<typeof hardware>;

/** Name servers and domains are separated by spaces. */
const network = z.strictObject({ ipConfig, nameServer: text.optional(), searchDomain: text.optional() });
export type Network = z.infer<typeof network>;

/** Absent means Proxmox's default; false and 0 are sent. Options that need `root@pam` are refused before here. */
const options = z
  .strictObject({
    acpi: flag,
    kvm: flag,
    reboot: flag,
    tablet: flag,
    localTime: flag,
    numa: flag,
    onBoot: flag,
    protection: flag,
    timeDriftFix: flag,
    osType: text,
    description: text,
    balloon: number,
    shares: number,
    vcpus: number,
    tags: texts,
    pool: text,
    /** A resource of Proxmox's HA manager. */
    ha: flag,
  })
  .partial();
export type Options = z.infer<typeof options>;

const bootstrap = secretKeyRefSchema.extend({
  /** Fill in Gardener's `<<MACHINE_NAME>>` and `<<BOOTSTRAP_TOKEN>>`; the token is made in this workload cluster. */
  placeholders: z.strictObject({ kubeconfig: secretKeyRefSchema.optional() }).optional(),
});
export type Bootstrap = z.infer<typeof bootstrap>;

/** What is built. field-changes.ts says what a built VM can take. */
export const vmSpecSchema = z.strictObject({
  image: imageSpecSchema,
  hardware,
  network,
  options,
  bootstrap: bootstrap.optional(),
  /** The user's additions, as cloud-config YAML with cloud-init's own key names. */
  cloudInit: secretKeyRefSchema.optional(),
  /** The addresses that come from IP pools. */
  addressSources: addressSourcesSchema.optional(),
  /** Set for the VMs of a KubernetesCluster, whose bootstrap data Slipway writes itself. */
  kubeadm: kubeadmSchema.optional(),
});
export type VmSpec = z.infer<typeof vmSpecSchema>;

/** The settings of a ProxmoxCluster. They may change at any time. */
export const clusterSpecSchema = z.strictObject({
  /** The Kubernetes cluster that the machine is for. It is part of the VM's tag. */
  name: text,
  connection: connectionSchema,
  storage: fileStorageSchema,
  machineImages: z.array(catalogueEntrySchema),
  /** A virtual address, never reported as a machine's own. */
  controlPlaneHost: text.optional(),
});
export type ClusterSpec = z.infer<typeof clusterSpecSchema>;

export const machineSpecSchema = z.strictObject({
  cluster: clusterSpecSchema,
  vm: vmSpecSchema,
  scheduling: schedulingRulesSchema,
  /** Given when the VM exists already: it is then taken over, and never created. */
  providerID: text.optional(),
  /** Eject and delete the seed once the guest has taken it. */
  ejectSeed: flag.optional(),
  /** For a member whose name does not tell it, since it is an ordinal or was changed in place: its pool's revision. */
  revision: text.optional(),
  // These lie outside `vm`, so that a larger pool or a moved folder is no change to a VM.
  /** That of Cluster API's Machine, for the seed's meta-data. */
  kubernetesVersion: text.optional(),
  /** Those that `vm.addressSources` names. */
  ipPools: z.array(ipPoolSchema).optional(),
  /** Where `vm.image.file` is, as a `file:` URL. */
  imageFileUrl: text.startsWith('file:').optional(),
});
export type MachineSpec = z.infer<typeof machineSpecSchema>;

export const isProtected = ({ vm }: MachineSpec): boolean => vm.options.protection === true;
