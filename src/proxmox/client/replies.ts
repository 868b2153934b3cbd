// Proxmox does not check its replies against its schema: numbers and flags come as either type, or not at all.
import { z } from 'zod';

const amount = z.coerce.number().default(0);
const flag = z.coerce.number().default(0).transform(Boolean);
const list = (separator: RegExp): z.ZodType<string[]> =>
  z.coerce
    .string()
    .default('')
    .transform((text) => text.split(separator).filter(Boolean));

export const nothing = z.unknown();
export const upid = z.string().startsWith('UPID:');
export const vmid = z.coerce.number().int();
export const version = z.object({ version: z.string() });
export const permissions = z.record(z.string(), z.record(z.string(), z.unknown()));

export const node = z.object({
  node: z.string(),
  status: z.string(),
  ssl_fingerprint: z.string().optional(),
  maxcpu: amount,
  maxmem: amount,
  cpu: amount,
  mem: amount,
});

export const hostResource = z.object({ node: z.string(), hastate: z.string().optional() });

export const storageSample = z.object({ node: z.string(), content: list(/,/), disk: amount, maxdisk: amount });
export type StorageSample = z.infer<typeof storageSample>;

export const clusterStatus = z.object({
  type: z.string(),
  name: z.string(),
  quorate: flag,
  online: flag,
  ip: z.string().optional(),
});
export const nodeStatus = z.object({
  cpuinfo: z.object({ hvm: z.unknown().optional().transform(Boolean), model: z.string().optional() }),
});
export const certificate = z.object({
  filename: z.string().optional(),
  fingerprint: z.string().optional(),
  pem: z.string().optional(),
  san: z.array(z.string()).default([]),
});
export const vnet = z.object({ zone: z.string() });

/** A token without Sys.Audit on / gets only `allowed-tags`. */
export const datacenterOptions = z.object({
  'allowed-tags': z.array(z.coerce.string()).default([]),
  'registered-tags': z.array(z.coerce.string()).default([]),
  'user-tag-access': z.object({ 'user-allow': z.string().optional() }).optional(),
  'next-id': z.object({ upper: vmid.optional() }).optional(),
});

export const urlMetadata = z.object({ mimetype: z.string().optional() });

export const hostGuest = z.object({
  vmid,
  name: z.coerce.string().optional(),
  status: z.string().default('unknown'),
  /** QEMU's own state, such as `paused`, while `status` is `running`. */
  qmpstatus: z.string().optional(),
  template: flag,
  tags: list(/[;,\s]/),
  lock: z.string().optional(),
});

export const guest = hostGuest.extend({
  node: z.string(),
  type: z.enum(['qemu', 'lxc']),
  maxcpu: amount,
  maxmem: amount,
  uptime: amount,
  hastate: z.string().optional(),
  pool: z.coerce.string().optional(),
});

export const storage = z.object({
  storage: z.string(),
  type: z.string(),
  active: flag,
  enabled: z.coerce.number().default(1).transform(Boolean),
  shared: flag,
  content: list(/,/),
  total: amount,
  avail: amount,
});

export const volume = z.object({
  volid: z.string(),
  vmid: z.coerce.number().optional(),
  size: amount,
  used: z.coerce.number().optional(),
  ctime: amount,
});
export const networkInterface = z.object({
  iface: z.string(),
  type: z.string().optional(),
  address: z.string().optional(),
  address6: z.string().optional(),
});
export const pciMapping = z.object({ id: z.string(), map: z.array(z.string()).default([]) });
export const vmConfig = z.record(z.string(), z.coerce.string());
export const vmStatus = z.object({
  status: z.string(),
  qmpstatus: z.string().optional(),
  lock: z.string().optional(),
  ha: z.object({ managed: flag, state: z.string().nullish() }).optional(),
  uptime: amount,
  /** Bytes that the guest has sent. */
  netout: amount,
  /** By drive. It is missing if QEMU did not answer in time. */
  blockstat: z.record(z.string(), z.object({ rd_bytes: amount, wr_bytes: amount })).catch({}),
});

const names = z.array(z.string()).default([]);

/** A volume that the VM's config, a pending change or a snapshot names, and that only its host has. */
const localVolume = z.object({
  volid: z.string(),
  drivename: z.string().optional(),
  size: amount,
  ...{ cdrom: flag, replicate: flag, is_attached: flag, is_unused: flag, is_tpmstate: flag, is_vmstate: flag },
  referenced_in_pending: flag,
  referenced_in_snapshot: z.record(z.string(), z.unknown()).optional(),
});

export const migrationCheck = z.object({
  running: flag,
  /** Every other host, with nothing listed if it is allowed. */
  not_allowed_nodes: z
    .record(
      z.string(),
      z.object({
        unavailable_storages: names,
        'unavailable-resources': names,
        'blocking-ha-resources': z.array(z.object({ sid: z.string(), cause: z.string() })).default([]),
      }),
    )
    .default({}),
  local_disks: z.array(localVolume).default([]),
  local_resources: names,
  'mapped-resource-info': z.record(z.string(), z.unknown()).default({}),
  'dependent-ha-resources': names,
});

export const replicationJob = z.object({
  ...{ id: z.string(), guest: vmid, target: z.string(), disable: flag },
  remove_job: z.string().optional(),
});

export const haResource = z.object({
  group: z.string().optional(),
  failback: z.coerce.number().default(1).transform(Boolean),
});
export const haGroup = z.object({ group: z.string(), nodes: z.string(), restricted: flag, nofailback: flag });
/** Only a node affinity rule has `nodes`. HA ignores a rule that has `errors`. */
export const haRule = z.object({
  ...{ rule: z.string(), resources: list(/,/), nodes: z.string().optional(), strict: flag, disable: flag },
  errors: z.unknown().optional(),
});

export const guestInterfaces = z.object({
  result: z.array(
    z.object({
      'hardware-address': z.string().default(''),
      'ip-addresses': z.array(z.object({ 'ip-address': z.string(), prefix: amount })).default([]),
    }),
  ),
});

export const guestOs = z.object({ result: z.object({ variant: z.string(), 'variant-id': z.string() }).partial() });

export const listedTask = z.object({ upid, status: z.string().optional(), endtime: z.coerce.number().optional() });
export const taskStatus = z.object({ status: z.string(), exitstatus: z.string().optional() });
export const logLine = z.object({ t: z.coerce.string() });

export type NodeEntry = z.infer<typeof node>;
export type DatacenterOptions = z.infer<typeof datacenterOptions>;
export type NetworkInterface = z.infer<typeof networkInterface>;
export type GuestEntry = z.infer<typeof guest>;
export type HostGuestEntry = z.infer<typeof hostGuest>;
export type StorageEntry = z.infer<typeof storage>;
export type Volume = z.infer<typeof volume>;
export type LocalVolume = z.infer<typeof localVolume>;
export type MigrationCheck = z.infer<typeof migrationCheck>;
export type ReplicationJob = z.infer<typeof replicationJob>;
export type VmStatus = z.infer<typeof vmStatus>;
export type GuestInterface = z.infer<typeof guestInterfaces>['result'][number];
export type VmConfig = Record<string, string | undefined>;
