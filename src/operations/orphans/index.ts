// What bears Slipway's marks and is claimed by no machine.
import pLimit from 'p-limit';
import { uuidFromHash, type ObjectRef, uuidOfProviderId } from '../../core/ids.ts';
import { resolve, type UrlImage } from '../../core/image.ts';
import { recipeOf, type Recipe } from '../../core/kubernetes/node.ts';
import type { Claim, FileRef } from '../../core/machine/claim.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import { volumeNameOf } from '../../core/machine/volumes.ts';
import { isMemberName } from '../../core/pool/names.ts';
import { explained } from '../../core/reasons.ts';
import type { Manifests } from '../../integrations/manifests.ts';
import { sha256 } from '../../integrations/sha256.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../proxmox/client/index.ts';
import { removeFiles } from '../../proxmox/files.ts';
import { siteOf } from '../../proxmox/hosts/place.ts';
import { isTemplateOf } from '../../proxmox/images/baked.ts';
import { imageFileName, isMachineTag, machineTag, readImageVolume } from '../../proxmox/marks.ts';
import { keptForCopies } from '../../proxmox/vm/copies.ts';
import { destroyVm, readOwnDisks } from '../../proxmox/vm/destroy.ts';
import type { ListedVolume } from '../../proxmox/volumes/list.ts';
import { readInstallation } from '../../temporal/records.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import { sortDisks, type DoomedVm } from '../doomed.ts';
import { refuseIfAny, unplaced } from '../errors.ts';
import { recordEvents } from '../events/record.ts';
import type { Item } from '../kinds/kind.ts';
import { machines } from '../kinds/machine.ts';
import { list, recordOf } from '../lookup.ts';
import { loadManifests, poolsIn, requireClusters, type ManifestOptions } from '../manifests.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { survey, type MarkedVm, type Survey } from './survey.ts';
import { keepVolumesOf } from './volumes.ts';

export interface Orphan {
  /** A VM's identity, which its seed shares. The copies of an image or a template on several hosts share one too. */
  uuid: string;
  kind: 'vm' | 'seed' | 'template' | 'image' | 'volume';
  /** A VM's or a volume's name, or a file's volume id. */
  name: string;
  host: string;
  vmid: number | null;
  running: boolean;
  /** The machine whose tag it carries, as `namespace/name`, if the files or Temporal know of one. */
  machine: string | null;
  /** The installation of Slipway that a VM names, if that is another. Unless it is lost, it still uses the VM. */
  installation: string | null;
  /** The first of the files' clusters that leads to it. */
  cluster: string;
  /** Set for those that were to be deleted. */
  deleted?: boolean;
  problem?: string;
}

export type DoomedOrphan = DoomedVm & Pick<Orphan, 'installation'>;

interface OrphanOptions extends ManifestOptions {
  /** UUIDs from an earlier listing. Only those are returned. If any is no orphan, or runs, nothing is deleted. */
  delete?: string[];
  /** Asked if VMs are among those. On false, nothing is deleted or returned. */
  confirm?: (vms: DoomedOrphan[]) => Promise<boolean>;
}

interface Orphans {
  items: Orphan[];
  /** What could not be read, so that the list may be short. */
  unchecked: string[];
}

interface Found {
  orphan: Orphan;
  /** Unset for a volume, which only `delete` destroys. */
  remove?: () => Promise<void>;
  /** Unset for a file. */
  describe?: () => Promise<DoomedOrphan>;
}

export async function orphans(session: Session, options: OrphanOptions): Promise<Orphans> {
  const manifests = await loadManifests(session, options, 'inspect');
  return withProxmox(session, manifests.secrets, async (clients) => {
    const sites = await surveySites(clients, manifests);
    const known = await KnownMachines.read(session);
    const unchecked = sites.flatMap((site) => site.unchecked);
    const found = sites.flatMap((site) => unclaimedOfMachines(site, known, manifests));
    const own = await readInstallation(await session.temporal());
    for (const { orphan } of found) if (orphan.installation === own) orphan.installation = null;
    try {
      found.push(...(await unclaimedCaches(sites, known)));
    } catch (error) {
      unchecked.push(`Images and templates are left out. ${(error as Error).message}.`);
    }
    const items = options.delete
      ? await removeAll(found, options.delete, options.confirm)
      : found.map(({ orphan }) => orphan);
    for (const { kind, name, host, cluster } of items.filter(({ deleted }) => deleted)) {
      const news = { event: 'OrphanDeleted', message: `The ${kind === 'vm' ? 'VM' : kind} ${name} was destroyed.` };
      await recordEvents(session, [{ kind: 'host', name: host, cluster }], news);
    }
    await dropSeedCopies(session, items, known);
    return { items, unchecked };
  });
}

/** Unless a machine, or an orphan that stays, has the same UUID and with it the same seed. */
async function dropSeedCopies(session: Session, items: Orphan[], known: KnownMachines): Promise<void> {
  const isGone = (uuid: string): boolean => items.every((item) => item.uuid !== uuid || item.deleted);
  for (const { uuid } of items) if (isGone(uuid) && !known.hasUuid(uuid)) await session.seeds.drop(uuid);
}

type SurveyedSite = Survey & { api: ProxmoxApi; cluster: string };

/** Several ProxmoxClusters may name one physical cluster. */
async function surveySites(clients: ProxmoxClients, manifests: Manifests): Promise<SurveyedSite[]> {
  const sites = new Map<string, SurveyedSite>();
  for (const { spec } of requireClusters(manifests)) {
    const api = await clients.connect(spec.connection);
    const key = await siteOf(api);
    const pool = manifests.machines.find((machine) => machine.spec.cluster.name === spec.name)?.spec.vm.options.pool;
    if (!sites.has(key)) sites.set(key, { api, cluster: spec.name, ...(await survey(api, pool)) });
  }
  return [...sites.values()];
}

/** The machines that the files describe, by tag. A pool's members are known only by the names of their VMs. */
function machinesIn(manifests: Manifests, vms: MarkedVm[]): Map<string, ObjectRef> {
  const members = poolsIn(manifests).flatMap(({ ref, spec }) =>
    vms
      .filter(({ name }) => isMemberName(ref.name, name, spec.naming))
      .map(({ name }) => ({ ref: { ...ref, name }, spec: spec.template })),
  );
  return new Map([...manifests.machines, ...members].map(({ ref, spec }) => [machineTag(spec.cluster.name, ref), ref]));
}

function unclaimedOfMachines(site: SurveyedSite, known: KnownMachines, manifests: Manifests): Found[] {
  const { vms, seeds } = site;
  const inFiles = machinesIn(manifests, vms);
  const machineWith = (tag: string): string | null => {
    const ref = known.machineWith(tag) ?? inFiles.get(tag);
    return ref ? `${ref.namespace}/${ref.name}` : null;
  };
  return [
    ...vms.filter((vm) => !known.covers(vm)).map((vm) => foundVm(site, 'vm', vm, machineWith(vm.tag))),
    ...seeds.filter((seed) => !known.covers(seed)).map((seed) => foundFile(site, 'seed', seed, machineWith(seed.tag))),
    ...site.volumes.flatMap((volume) => foundVolume(site, volume, known, manifests)),
  ];
}

/** Nothing for a volume that a machine is about to take back. */
function foundVolume(site: SurveyedSite, volume: ListedVolume, known: KnownMachines, manifests: Manifests): Found[] {
  const { machine = '', vm } = volume;
  const owner = requireClusters(manifests)
    .map(({ ref: { namespace }, spec }) => ({ namespace, tag: machineTag(spec.name, { namespace, name: machine }) }))
    .find(({ tag }) => volume.isOf(tag));
  const uuid = uuidOf(`volume ${vm.vmid}`);
  if (owner && known.covers({ uuid, tag: owner.tag })) return [];
  const name = volumeNameOf({ machine, name: volume.name });
  const names = { name, machine: owner ? `${owner.namespace}/${machine}` : null, cluster: site.cluster };
  return [{ orphan: { uuid, kind: 'volume', ...vm, ...names, running: false, installation: null } }];
}

async function unclaimedCaches(sites: SurveyedSite[], known: KnownMachines): Promise<Found[]> {
  if (sites.every(({ templates, images }) => templates.length + images.length === 0)) return [];
  const used = await known.images();
  const fileNames = new Set(used.map(({ image }) => imageFileName(image)));
  const isUsed = (vm: MarkedVm): boolean => used.some((template) => template.image.cache && isTemplateOf(template, vm));
  return sites.flatMap((site) => [
    ...site.templates
      .filter((template) => !isUsed(template))
      .map((template) => foundVm(site, 'template', template, null)),
    ...site.images
      .filter(({ volid }) => !fileNames.has(readImageVolume(volid).fileName))
      .map((image) => foundFile(site, 'image', { ...image, uuid: uuidOf(image.volid) }, null)),
  ]);
}

const uuidOf = (text: string): string => uuidFromHash(sha256(text));

function foundVm({ api, cluster }: SurveyedSite, kind: Orphan['kind'], vm: MarkedVm, machine: string | null): Found {
  const { uuid, clusterId, name, host, vmid, running, otherInstallation: installation = null } = vm;
  const owner = machine?.split('/')[1] ?? name;
  return {
    orphan: { uuid, kind, name, host, vmid, running, machine, installation, cluster },
    remove: () => removeVm(api, vm, owner),
    async describe() {
      const disks = await readOwnDisks(api, { uuid, clusterId, placement: { host, vmid }, stage: 'seen' });
      return { name, host, vmid, ...sortDisks(owner, disks), installation };
    },
  };
}

function foundFile(
  { api, cluster }: SurveyedSite,
  kind: Orphan['kind'],
  file: { uuid: string; host: string; volid: string },
  machine: string | null,
): Found {
  const { uuid, volid: name, host } = file;
  return {
    orphan: { uuid, kind, name, host, vmid: null, running: false, machine, installation: null, cluster },
    remove: () => removeFile(api, file),
  };
}

async function removeAll(found: Found[], given: string[], confirm: OrphanOptions['confirm']): Promise<Orphan[]> {
  const uuids = new Set(given.map((uuid) => uuid.toLowerCase()));
  const doomed = found.filter(({ orphan }) => uuids.has(orphan.uuid));
  const unknown = [...uuids].filter((uuid) => !doomed.some(({ orphan }) => orphan.uuid === uuid));
  const running = doomed.map(({ orphan }) => orphan).filter(({ running }) => running);
  refuseIfAny([
    ...unknown.map((uuid) => unplaced(`"${uuid}" is not the UUID of an orphan. Leave out --delete to list them.`)),
    ...doomed.flatMap(({ orphan: { name }, remove }) =>
      remove ? [] : unplaced(`${name} is a volume, and is kept. Only \`slipway delete volume/${name}\` destroys it.`),
    ),
    ...running.map(({ vmid, name, host }) =>
      unplaced(
        `VM ${vmid} (${name}) is running, so it is not deleted. If it may go, run \`qm stop ${vmid}\` on ${host}.`,
      ),
    ),
  ]);
  const vms = confirm ? await Promise.all(doomed.flatMap(({ describe }) => describe?.() ?? [])) : [];
  if (confirm && vms.length > 0 && !(await confirm(vms))) return [];
  const results: Orphan[] = [];
  for (const one of doomed) {
    try {
      await one.remove?.();
      results.push({ ...one.orphan, deleted: true });
    } catch (error) {
      results.push({ ...one.orphan, deleted: false, problem: explained(error).message });
    }
  }
  return results;
}

const soon = (): number => Date.now() + 60_000;

/** It never stops the VM, so Proxmox refuses if that has been started meanwhile. */
async function removeVm(api: ProxmoxApi, vm: MarkedVm, machine: string): Promise<void> {
  const { uuid, clusterId, host, vmid, storage, seeds, disks } = vm;
  const placement = { host, vmid, storage, shared: false, storageType: '', isoStorage: '' };
  const claim: Claim = { uuid, clusterId, placement, stage: 'seen', seeds, disks };
  if (isMachineTag(vm.tag) && !vm.unfinished) await keepVolumesOf(api, claim, { tag: vm.tag, machine });
  await destroyVm(api, claim, soon());
  // A copy shares its seed with the original.
  const kept = await keptForCopies(api, vm, seeds);
  await removeFiles(api, { ...claim, seeds: seeds.filter((seed) => !kept.seeds.includes(seed)) }, soon());
}

async function removeFile(api: ProxmoxApi, { host, volid }: FileRef): Promise<void> {
  await api.until(soon()).deleteVolume(host, volid);
}

// What the machines of this Temporal service claim, from files and from Kubernetes clusters alike.

type Machine = Item<MachineStatus>;

/** Any other machine may hold a VM or a seed whose UUID its status does not show yet. */
const isSettled = ({ phase, vmid }: Machine): boolean =>
  phase === 'Running' || phase === 'Stopped' || (phase === 'Failed' && vmid === null);

class KnownMachines {
  readonly #session: Session;
  readonly #machines: Machine[];
  readonly #byUuid: Map<string, Machine>;
  readonly #byTag: Map<string, Machine>;

  /** Read it after Proxmox: a machine is on record before it writes anything there. */
  static async read(session: Session): Promise<KnownMachines> {
    return new KnownMachines(session, (await list(session, machines)) as Machine[]);
  }

  private constructor(session: Session, all: Machine[]) {
    this.#session = session;
    this.#machines = all;
    this.#byUuid = new Map(all.flatMap((one) => (one.providerID ? [[uuidOfProviderId(one.providerID), one]] : [])));
    this.#byTag = new Map(all.map((machine) => [machineTag(machine.cluster, machine), machine]));
  }

  /** Give `vmid` for a VM. A copy has the UUID of a machine's VM, and is not covered. */
  covers({ uuid, tag, vmid }: { uuid: string; tag: string; vmid?: number }): boolean {
    const owner = this.#byUuid.get(uuid);
    if (owner) return vmid === undefined || vmid === owner.vmid || !isSettled(owner);
    const machine = this.#byTag.get(tag);
    return machine !== undefined && !isSettled(machine);
  }

  hasUuid(uuid: string): boolean {
    return this.#byUuid.has(uuid);
  }

  machineWith(tag: string): Machine | undefined {
    return this.#byTag.get(tag);
  }

  /** Asks every machine, which takes a worker. */
  async images(): Promise<{ image: UrlImage & { cache?: 'template' }; recipe?: Recipe }[]> {
    const limit = pLimit(CONCURRENCY);
    const asking = limit.map(this.#machines, (item) => recordOf(this.#session, item) as Promise<MachineRecord>);
    const records = await asking.finally(() => limit.clearQueue());
    return records.flatMap(({ spec, image = resolve(spec) ?? spec.vm.image }) =>
      'url' in image ? [{ image, recipe: spec.vm.kubeadm && recipeOf(spec.vm.kubeadm) }] : [],
    );
  }
}
