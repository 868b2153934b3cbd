// `import`: the manifest of a VM that exists. It writes nothing.
import { randomBytes } from 'node:crypto';
import { stringify } from 'yaml';
import { providerIdOf } from '../core/ids.ts';
import { UNKNOWN_IMAGE } from '../core/image.ts';
import { formatValue } from '../core/machine/field-changes.ts';
import { DISK_OPTIONS, type VmSpec } from '../core/machine/spec.ts';
import { INFRASTRUCTURE_API } from '../integrations/cluster-api/objects.ts';
import { readManifests } from '../integrations/manifests.ts';
import type { NamedCluster } from '../manifests/cluster-api/cluster.ts';
import { CLUSTER_NAME_LABEL } from '../manifests/cluster-api/kinds.ts';
import { parseProperties } from '../proxmox/client/encoding.ts';
import type { GuestEntry } from '../proxmox/client/replies.ts';
import { compareVm, type FoundVm } from '../proxmox/vm/compare.ts';
import { OPTION_KEYS } from '../proxmox/vm/desired-config.ts';
import { nicIn } from '../proxmox/vm/nics.ts';
import { bootDiskOf, dataDisksOf, identityOf } from '../proxmox/vm/read-config.ts';
import { hardwareIn, machineNameIn, optionsIn } from '../proxmox/vm/read-spec.ts';
import { readHolderMark } from '../proxmox/volumes/marks.ts';
import { listMachines } from '../temporal/machines.ts';
import { chooseCluster, type ClusterOptions } from './clusters/get.ts';
import { InputError } from './errors.ts';
import { withProxmox } from './proxmox.ts';
import type { Session } from './session.ts';

export interface ImportOptions extends ClusterOptions {
  vmid: number;
}

export interface Imported {
  /** One YAML document. Applying it takes the VM over, and only adds the installation's tag to it. */
  manifest: string;
  /** What the VM has and a manifest cannot express. The manifest's comments say the same. */
  notes: string[];
}

/** The keys that the manifest holds, or that say nothing of how the VM runs. */
const EXPRESSED = [
  ...[
    'digest',
    'meta',
    'vmgenid',
    'smbios1',
    'name',
    'memory',
    'cores',
    'sockets',
    'cpu',
    'cpulimit',
    'bios',
    'efidisk0',
  ],
  ...['description', 'tags', 'protection', 'nameserver', 'searchdomain', ...Object.values(OPTION_KEYS)],
];

export async function importVm(session: Session, options: ImportOptions): Promise<Imported> {
  const cluster = chooseCluster(session, options);
  const { vmid } = options;
  const { guest, found, clusterId } = await withProxmox(session, [], async (clients) => {
    const api = await clients.connect(cluster.spec.connection);
    const guest = requireVm(await api.guests(), vmid, cluster);
    const vm = { host: guest.node, vmid };
    const [config, { ha }] = await Promise.all([api.config(vm), api.status(vm)]);
    const found: FoundVm = { vmid, config, layout: { adopted: true }, ha: ha?.managed ?? false };
    return { guest, found, clusterId: await api.clusterId() };
  });
  const notes = await noteOwner(session, clusterId, vmid);
  return manifestOf(guest, found, { cluster, notes, storedSecret: (ref) => session.secrets.readSync(ref) });
}

interface Context {
  cluster: NamedCluster;
  /** Those so far. */
  notes: string[];
  storedSecret: Parameters<typeof readManifests>[1]['storedSecret'];
}

export function manifestOf(guest: GuestEntry, found: FoundVm, context: Context): Imported {
  const [{ vmid }, { cluster, notes }] = [found, context];
  const uuid = identityOf(found.config);
  if (found.config.template === '1')
    throw new InputError(`VM ${vmid} is a template. Name it in a machine's image.template.`);
  if (readHolderMark(found.config.description))
    throw new InputError(
      `VM ${vmid} only keeps a volume, which comes back when its machine is applied. See \`slipway get volumes\`.`,
    );
  if (!uuid)
    throw new InputError(
      `VM ${vmid} has no UUID to be known by. Give it one with \`qm set ${vmid} --smbios1 uuid=$(uuidgen)\`.`,
    );

  const object = objectOf(guest, found, uuid, cluster);
  const vm = readBack(object, context);
  notes.push(
    ...unexpressed(found, vm),
    ...compareVm(vm, found).map(
      ({ field, old }) => `${field} is ${formatValue(old)}, which shows as drift. --fix-drift would change it.`,
    ),
  );
  if (!found.config.net0)
    notes.push('It has no net0, which a manifest cannot say. It gets one if networkDevice is changed.');
  if ('url' in vm.image)
    notes.push('spec.image is not known. It is used only to build the machine anew, so set it before that.');
  const comments = [`VM ${vmid} on ${guest.node}. Applying this takes it over, and only adds a tag.`, ...notes];
  const manifest = [
    ...comments.map((line) => `# ${line.replace(/[\p{Cc}\u2028\u2029]/gu, ' ')}`),
    stringify(object, { lineWidth: 0, version: '1.1' }),
  ].join('\n');
  return { manifest, notes };
}

function requireVm(guests: GuestEntry[], vmid: number, { spec }: NamedCluster): GuestEntry {
  const guest = guests.find((one) => one.vmid === vmid);
  if (guest?.type === 'qemu') return guest;
  throw new InputError(
    guest
      ? `${vmid} is a container, and Slipway manages only VMs.`
      : `The token sees no VM ${vmid} in cluster ${spec.name}.`,
  );
}

async function noteOwner(session: Session, clusterId: string, vmid: number): Promise<string[]> {
  const machines = (await session.joinIfAny()) ? await listMachines(await session.temporal()) : [];
  const owner = machines.find(({ vm, status }) => vm?.clusterId === clusterId && status.vmid === vmid)?.ref;
  return owner
    ? [
        `It is the VM of machine ${owner.namespace}/${owner.name} already. Run \`slipway delete --forget\` on that first.`,
      ]
    : [];
}

function objectOf(
  guest: GuestEntry,
  { config, vmid, ha }: FoundVm,
  uuid: string,
  cluster: NamedCluster,
): { spec: object } {
  const { nics, pciDevices, extraDisks, ...hardware } = hardwareIn(config, vmid);
  const ipConfigOf = (slot: number): object | undefined => {
    const { ip, gw: gateway, ip6, gw6: gateway6 } = parseProperties(config[`ipconfig${slot}`], 'ip');
    return ip || ip6 ? { ip, gateway, ip6, gateway6 } : undefined;
  };
  const [networkDevice, ...otherNics] = leading(nics, Boolean);
  const network = { ipConfig: ipConfigOf(0), nameServer: config.nameserver, searchDomain: config.searchdomain };
  const template = /base-(\d+)-/.exec(bootDiskOf(config)?.volid ?? '')?.[1];
  const name = machineNameIn(config, vmid);
  const spec = {
    ...{ providerID: providerIdOf(uuid), vmID: vmid },
    image: template ? { template: Number(template) } : { url: UNKNOWN_IMAGE },
    hardware: {
      ...{ ...hardware, disk: bootDiskOf(config) && hardware.disk, networkDevice },
      extraDisks: leading(extraDisks, ({ size }) => /[GT]$/.test(size)),
      extraNetworkDevices: otherNics.map((nic, index) => ({ ...nic, ipConfig: ipConfigOf(index + 1) })),
      pciDevices: leading(pciDevices, (device) => !!device?.mapping),
    },
    ...{ network, options: { ...optionsIn(config), pool: guest.pool, ha: ha || undefined } },
  };
  const metadata = { name, namespace: cluster.namespace, labels: { [CLUSTER_NAME_LABEL]: cluster.spec.name } };
  const object = { apiVersion: INFRASTRUCTURE_API, kind: 'ProxmoxMachine', metadata, spec };
  return JSON.parse(JSON.stringify(object), withoutEmpty) as typeof object;
}

/** Devices are known by their position, so the list ends before the first that a manifest cannot hold. */
function leading<Device>(devices: Device[], fits: (device: Device) => boolean): Device[] {
  const misfit = devices.findIndex((device) => !fits(device));
  return misfit < 0 ? devices : devices.slice(0, misfit);
}

const withoutEmpty = (_key: string, value: unknown): unknown =>
  typeof value === 'object' && Object.keys(value ?? {}).length === 0 ? undefined : value;

/** Reads the manifest as `apply` would, and takes out each value that it refuses. */
function readBack(object: { spec: object }, { cluster, notes, storedSecret }: Context): VmSpec {
  for (;;) {
    const { machines, problems } = readManifests([{ path: 'import', bytes: Buffer.from(JSON.stringify(object)) }], {
      ...{ namespace: cluster.namespace, secretSalt: randomBytes(32) },
      ...{ storedSecret, storedClusters: () => [cluster] },
    });
    const [problem] = problems;
    if (!problem && machines[0]) return machines[0].spec.vm;
    const path = problem?.field.split(/[.[\]]+/).filter(Boolean) ?? [];
    const key = path.pop() ?? '';
    const holder = path.reduce<Record<string, unknown> | undefined>(
      (part, step) => part?.[step] as never,
      object as never,
    );
    if (holder?.[key] === undefined)
      throw new Error(`The VM's config makes no manifest: ${problem?.field} ${problem?.message}`);
    notes.push(`${problem?.field} is left out, since it ${problem?.message}`);
    if (Array.isArray(holder)) holder.splice(Number(key), 1);
    else delete holder[key];
  }
}

function unexpressed({ config, vmid }: FoundVm, { hardware }: VmSpec): string[] {
  const first = (prefix: string, count: number): string[] =>
    Array.from({ length: count }, (_, slot) => `${prefix}${slot}`);
  const nics = first('net', 1 + hardware.extraNetworkDevices.length);
  const disks = [bootDiskOf(config), ...dataDisksOf(config, vmid).slice(0, hardware.extraDisks.length)].flatMap(
    (disk) => disk?.key ?? [],
  );
  const devices = first('hostpci', hardware.pciDevices.length);
  const expressed = [...EXPRESSED, ...disks, ...nics, ...first('ipconfig', nics.length), ...devices];
  const ofNics = nics.flatMap((key) =>
    Object.keys(config[key] ? nicIn(config[key]).others : {}).map((name) => `${key}'s ${name}`),
  );
  const optionsBesides =
    (known: string[]) =>
    (key: string): string[] =>
      Object.keys(parseProperties(config[key], 'file')).flatMap((name) =>
        known.includes(name) ? [] : `${key}'s ${name}`,
      );
  const keys = [
    ...Object.keys(config)
      .filter((key) => !expressed.includes(key))
      .sort(),
    ...ofNics,
    ...disks.flatMap(optionsBesides(['file', 'size', ...DISK_OPTIONS])),
    ...devices.flatMap(optionsBesides(['mapping', 'pcie', 'mdev'])),
  ];
  return keys.length > 0 ? [`A manifest cannot express these, and they stay as they are: ${keys.join(', ')}.`] : [];
}
