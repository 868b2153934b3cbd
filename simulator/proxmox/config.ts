import { z } from 'zod';
import { faultRuleSchema } from './faults.ts';

const name = z.string().regex(/^[A-Za-z0-9][\w.-]*$/, 'use letters, digits, dots and hyphens');
const vmid = z.int().min(100).max(999_999_999);
const duration = z.number().min(0).max(86_400);
const amount = z.number().min(0);
const acl = z.record(z.string().startsWith('/'), z.array(z.string()));
const content = z.enum(['images', 'rootdir', 'iso', 'import', 'snippets', 'vztmpl', 'backup']);
const defaultBridges = ['vmbr0'];

const nodeSchema = z.strictObject({
  name,
  cpus: z.int().min(1).default(32),
  memoryGiB: z.number().positive().default(128),
  online: z.boolean().default(true),
  bridges: z.array(name).default(defaultBridges),
  /** The bridge or plain interface that holds the host's address; by default its first bridge. */
  managementInterface: name.optional(),
  cpuModel: z.string().default('Simulated CPU'),
  kvm: z.boolean().default(true),
  /** Whether the CPU shows `vmx`, which it can do without a usable /dev/kvm; by default as `kvm`. */
  hvm: z.boolean().optional(),
  /** A member of the cluster that has no certificate and no samples yet. */
  joining: z.boolean().default(false),
  maintenance: z.boolean().default(false),
  votes: z.int().min(0).default(1),
});

export const outageSchema = z.strictObject({
  kind: z.enum(['offline', 'slow', 'unmounted', 'bareFolder', 'notImported']),
  nodes: z.array(name).optional(),
});

const storageSchema = z.strictObject({
  name,
  type: z.enum(['dir', 'nfs', 'cifs', 'cephfs', 'btrfs', 'lvm', 'lvmthin', 'zfspool', 'rbd']).default('dir'),
  content: z.array(content).default(['images']),
  sizeGiB: z.number().positive().default(2000),
  usedGiB: amount.default(0),
  shared: z.boolean().optional(),
  thin: z.boolean().optional(),
  nodes: z.array(name).optional(),
  enabled: z.boolean().default(true),
  /** False once it has been taken out of storage.cfg. Its data is still there. */
  defined: z.boolean().default(true),
  /** Short for an outage of the kind `offline` on these nodes. */
  inactiveOn: z.array(name).default([]),
  outage: outageSchema.nullable().default(null),
  /** How long a healthy storage takes to answer a list, as with disks that spin down. */
  wakeSeconds: duration.default(0),
  path: z.string().startsWith('/').optional(),
  /** The default format of new disks. */
  format: z.enum(['raw', 'qcow2', 'vmdk']).default('raw'),
  parallel: z.int().min(1).default(4),
  maxAllocations: z.int().min(0).optional(),
});

export const interfaceSchema = z.strictObject({
  name: z.string(),
  mac: z.string().optional(),
  addresses: z.array(z.union([z.cidrv4(), z.cidrv6()])).default([]),
});

const agentState = z.enum(['present', 'absent', 'hung']);
const haState = z.enum(['started', 'stopped', 'disabled', 'ignored']);

export const guestSchema = z.strictObject({
  vmid,
  node: name.optional(),
  type: z.enum(['qemu', 'lxc']).default('qemu'),
  name: z.string().optional(),
  cpus: z.int().min(1).default(1),
  memoryMiB: z.int().min(16).default(512),
  status: z.enum(['running', 'stopped', 'paused']).optional(),
  template: z.boolean().default(false),
  pool: z.string().optional(),
  ha: haState.optional(),
  agent: agentState.optional(),
  interfaces: z.array(interfaceSchema).optional(),
  config: z.record(z.string(), z.union([z.string(), z.number()]).transform(String)).default({}),
});

export const volumeSchema = z.strictObject({
  volid: z.string().regex(/^[^:]+:.+$/, 'write it as <storage>:<name>'),
  node: name.optional(),
  sizeGiB: amount.optional(),
  checksum: z.string().optional(),
  data: z.union([z.string(), z.instanceof(Uint8Array)]).optional(),
});

export const userSchema = z.strictObject({
  id: z.string().regex(/^[^\s:/!]+@[A-Za-z][\w.-]+$/, 'write it as <user>@<realm>'),
  password: z.string().optional(),
  acl: acl.default({}),
});

export const tokenSchema = z.strictObject({
  id: z.string().regex(/^[^\s:/!]+@[A-Za-z][\w.-]+![A-Za-z][\w.-]+$/, 'write it as <user>@<realm>!<name>'),
  secret: z.string().min(1).optional(),
  privsep: z.boolean().default(true),
  expire: z.int().optional(),
  acl: acl.default({}),
});

export const urlSchema = z.strictObject({
  checksum: z.string().optional(),
  httpError: z.int().min(400).max(599).optional(),
  /** The answer to a HEAD request alone. */
  headError: z.int().min(400).max(599).optional(),
  mimetype: z.string().optional(),
  unreachable: z.enum(['dns', 'refused', 'certificate']).optional(),
  virtualSizeGiB: z.number().positive().optional(),
  format: z.enum(['qcow2', 'raw', 'vmdk']).optional(),
});

export const secondsSchema = z.strictObject({
  download: duration.default(2),
  import: duration.default(2),
  clone: duration.default(1),
  fullClone: duration.optional(),
  upload: duration.default(0.1),
  relay: duration.default(1.5),
  uploadCut: duration.positive().default(5),
  storageCheck: duration.default(2),
  resize: duration.default(0.1),
  start: duration.default(0.5),
  boot: duration.default(1),
  stop: duration.default(0.3),
  destroy: duration.default(0.3),
  migrate: duration.default(1),
  allocate: duration.default(0.01),
  ha: duration.default(1),
  replication: duration.positive().default(1),
  /** From the answer to a reboot until the host begins to go down, and from when it is down until it is back. */
  rebootDelay: duration.default(2),
  reboot: duration.default(3),
  /** Before it goes down, a host stops its guests in a task. */
  stopAll: duration.default(0),
  cephRecovery: duration.default(1),
  fence: duration.positive().default(120),
  sample: duration.default(10),
  sampleExpiry: duration.default(300),
  lockWait: duration.default(10),
  authDelay: duration.default(3),
  agentPing: duration.default(3),
  agentTimeout: duration.default(5),
  idle: duration.positive().default(5),
  proxyTimeout: duration.positive().default(30),
  ticket: duration.default(7200),
});

export const datacenterSchema = z.strictObject({
  nextId: z.strictObject({ lower: vmid.default(100), upper: vmid.default(1_000_000) }).prefault({}),
  registeredTags: z.array(z.string()).default([]),
  userTagAccess: z
    .strictObject({
      allow: z.enum(['free', 'existing', 'list', 'none']).default('free'),
      list: z.array(z.string()).default([]),
    })
    .prefault({}),
});

/** Hosts with their priorities, as Proxmox writes them. */
const rankedNodes = z.string().regex(/^[\w-]+(:\d+)?(,[\w-]+(:\d+)?)*$/, 'write it as pve1:2,pve2');
const off = z.boolean().default(false);

const haRuleSchema = z
  .strictObject({
    ...{ rule: name, resources: z.array(vmid).min(1), disable: off },
    ...{ nodes: rankedNodes.optional(), strict: off, affinity: z.enum(['positive', 'negative']).optional() },
  })
  .refine((rule) => !rule.nodes !== !rule.affinity, 'give either nodes or affinity');

/** Version 9 has rules, and version 8 groups. */
export const haSchema = z.strictObject({
  haRules: z.array(haRuleSchema).default([]),
  haGroups: z.array(z.strictObject({ group: name, nodes: rankedNodes, restricted: off, nofailback: off })).default([]),
});

const configSchema = z.strictObject({
  ...datacenterSchema.shape,
  ...haSchema.shape,
  version: z
    .union([z.string(), z.number().transform((version) => version.toFixed(1))])
    .pipe(z.string().regex(/^(8\.4|9\.\d)$/, 'use "8.4", "9.0", "9.1" or "9.2"'))
    .default('9.1'),
  clusterName: name.nullable().default('sim'),
  quorum: z.boolean().default(true),
  qdevice: z.enum(['connected', 'disconnected']).optional(),
  /** The hosts with OSDs, and health checks by their codes. */
  ceph: z.strictObject({ nodes: z.array(name), checks: z.record(z.string(), z.string()).default({}) }).optional(),
  agent: agentState.default('present'),
  nodes: z
    .array(nodeSchema)
    .min(1)
    .prefault([{ name: 'pve1' }]),
  storages: z.array(storageSchema).prefault([
    { name: 'local', type: 'dir', content: ['iso', 'import'], sizeGiB: 100 },
    { name: 'local-lvm', type: 'lvmthin', content: ['images'], sizeGiB: 2000 },
  ]),
  pools: z.array(z.string()).default([]),
  vnets: z.array(z.strictObject({ name, zone: name, nodes: z.array(name).optional() })).default([]),
  mappings: z
    .array(
      z.strictObject({
        id: name,
        nodes: z.array(name).optional(),
        device: z
          .string()
          .regex(/^[0-9a-f]{4}:[0-9a-f]{4}$/)
          .optional(),
        liveMigration: off,
      }),
    )
    .default([]),
  guests: z.array(guestSchema).default([]),
  volumes: z.array(volumeSchema).default([]),
  users: z.array(userSchema).default([]),
  tokens: z.array(tokenSchema).default([]),
  urls: z.record(z.string(), urlSchema).default({}),
  faults: z.array(faultRuleSchema).default([]),
  seconds: secondsSchema.prefault({}),
});

export type SimulatorConfigInput = z.input<typeof configSchema>;
export type SimulatorConfig = z.output<typeof configSchema>;
export type NodeConfig = z.output<typeof nodeSchema>;
export type StorageConfig = z.output<typeof storageSchema>;
export type Outage = z.output<typeof outageSchema>;
export type Seconds = z.output<typeof secondsSchema>;
export type RemoteFile = z.output<typeof urlSchema>;
export type Acl = z.output<typeof acl>;
export type AgentState = z.output<typeof agentState>;
export type HaRule = z.output<typeof haRuleSchema>;
export type HaState = z.output<typeof haState>;
export type GuestInterface = z.output<typeof interfaceSchema>;

/** The config, or an argument of one of the simulator's controls, is wrong. */
export class SimulatorConfigError extends Error {
  override name = 'SimulatorConfigError';
}

export function parseWith<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  reject(result.error.issues.map((issue) => `${z.core.toDotPath(issue.path) || 'top level'}: ${issue.message}`));
}

export function parseSimulatorConfig(input: unknown): SimulatorConfig {
  const config = parseWith(configSchema, input ?? {});
  const problems = [...duplicates(config), ...unknownNodes(config)];
  if (problems.length > 0) reject(problems);
  return config;
}

function reject(problems: string[]): never {
  throw new SimulatorConfigError(['Invalid simulator config:', ...problems].join('\n  '));
}

function duplicates({ nodes, storages, guests }: SimulatorConfig): string[] {
  const keys = {
    nodes: nodes.map((node) => node.name),
    storages: storages.map((storage) => storage.name),
    guests: guests.map((guest) => String(guest.vmid)),
  };
  return Object.entries(keys).flatMap(([list, names]) => {
    const seen = new Set<string>();
    return names.flatMap((key, index) => {
      const repeated = seen.has(key);
      seen.add(key);
      return repeated ? [`${list}[${index}]: ${key} is listed twice`] : [];
    });
  });
}

function unknownNodes(config: SimulatorConfig): string[] {
  const known = config.nodes.map((node) => node.name);
  const references = {
    storages: config.storages.map((storage) => [
      ...(storage.nodes ?? []),
      ...storage.inactiveOn,
      ...(storage.outage?.nodes ?? []),
    ]),
    vnets: config.vnets.map((vnet) => vnet.nodes ?? []),
    mappings: config.mappings.map((mapping) => mapping.nodes ?? []),
    guests: config.guests.map((guest) => (guest.node ? [guest.node] : [])),
    volumes: config.volumes.map((volume) => (volume.node ? [volume.node] : [])),
  };
  return Object.entries(references).flatMap(([list, entries]) =>
    entries.flatMap((nodes, index) =>
      nodes
        .filter((node) => !known.includes(node))
        .map((node) => `${list}[${index}]: there is no node ${node}; the nodes are ${known.join(', ')}`),
    ),
  );
}
