// Finds all that bears Slipway's marks on one Proxmox cluster, whoever claims it.
import type { FileRef, ObservedVm } from '../../core/machine/claim.ts';
import { explained } from '../../core/reasons.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import type { GuestEntry } from '../../proxmox/client/replies.ts';
import {
  isImageVolume,
  isMachineTag,
  isOurTag,
  readSeedVolume,
  readUnfinishedMark,
  TEMPLATE_TAG_PREFIX,
} from '../../proxmox/marks.ts';
import { requireAudit } from '../../proxmox/vm/find.ts';
import { observeVm } from '../../proxmox/vm/observe.ts';
import { drivesOf, seedTagOf } from '../../proxmox/vm/read-config.ts';
import { listVolumes, type ListedVolume } from '../../proxmox/volumes/list.ts';

export interface MarkedVm extends ObservedVm {
  name: string;
  /** A machine's tag, or a cached template's. */
  tag: string;
}

export interface Survey {
  vms: MarkedVm[];
  templates: MarkedVm[];
  /** Those that no VM has in its drive. A VM on another host has another file of that name, unless the storage is shared. */
  seeds: (FileRef & { tag: string; uuid: string })[];
  images: FileRef[];
  /** Those that no VM has attached. */
  volumes: ListedVolume[];
  /** What could not be read, as sentences. */
  unchecked: string[];
}

export async function survey(api: ProxmoxApi, pool: string | undefined): Promise<Survey> {
  await requireAudit(api, pool);
  const unchecked = new Set<string>();
  const orNote: OrNote = (what, reading) =>
    reading.catch((error: unknown) => void unchecked.add(`${what} could not be read. ${explained(error).message}`));
  const nodes = await api.nodes();
  const hosts = nodes.filter(({ status }) => status === 'online').map(({ node }) => node);
  for (const { node, status } of nodes.filter(({ node }) => !hosts.includes(node))) {
    unchecked.add(`Host ${node} is ${status}, so its VMs and files could not be read.`);
  }

  // Files first: a seed is uploaded before its VM is made, so that VM is then seen too.
  const files = await readFiles(api, hosts, orNote);
  const { marked, attached, unread } = await readVms(api, hosts, orNote);
  const seeds = files.flatMap(({ shared, ...file }) => {
    const seed = readSeedVolume(file.volid);
    const isInUse = attached.get(file.volid)?.some((host) => shared || host === file.host);
    if (!seed || isInUse) return [];
    const mayUseIt = ({ node, tags }: GuestEntry): boolean =>
      tags.includes(seed.tag) || (!tags.some(namesOwner) && (shared || node === file.host));
    return unread.some(mayUseIt) ? [] : [{ ...file, ...seed }];
  });
  return {
    vms: marked.filter(({ tag }) => isMachineTag(tag)),
    templates: marked.filter(({ tag }) => !isMachineTag(tag)),
    seeds,
    images: files.filter(({ volid }) => isImageVolume(volid)),
    volumes: (await listVolumes(api)).filter(({ isKept }) => isKept),
    unchecked: [...unchecked],
  };
}

type StoredFile = FileRef & { shared: boolean };

type OrNote = <T>(what: string, reading: Promise<T>) => Promise<T | undefined>;

/** A shared storage is read through one host only. One that is limited to some hosts is listed, disabled, on the rest. */
async function readFiles(api: ProxmoxApi, hosts: string[], orNote: OrNote): Promise<StoredFile[]> {
  const listed = await Promise.all(
    hosts.map(async (host) =>
      ((await orNote(`Host ${host}`, api.storages(host))) ?? []).map((one) => ({ host, ...one })),
    ),
  );
  const storages = listed.flat();
  const enabledSomewhere = new Set(storages.flatMap(({ storage, enabled }) => (enabled ? [storage] : [])));
  const files: StoredFile[] = [];
  const sharedRead = new Set<string>();
  for (const { host, storage, shared, content, enabled } of storages) {
    if (sharedRead.has(storage) || (!enabled && enabledSomewhere.has(storage))) continue;
    const kinds = content.filter((kind) => kind === 'iso' || kind === 'import');
    const reading = Promise.all(kinds.map((kind) => api.volumes(host, storage, { content: kind })));
    const volumes = await orNote(`Storage ${storage} on ${host}`, reading);
    if (volumes && shared) sharedRead.add(storage);
    files.push(...(volumes ?? []).flat().map(({ volid }) => ({ host, volid, shared })));
  }
  return files;
}

const namesOwner = (tag: string): boolean =>
  isMachineTag(tag) || (isOurTag(tag) && tag.startsWith(TEMPLATE_TAG_PREFIX));

/** All of them, since a file in any VM's drive is in use. `attached` has the hosts of the VMs that name each file. */
async function readVms(
  api: ProxmoxApi,
  hosts: string[],
  orNote: OrNote,
): Promise<{ marked: MarkedVm[]; attached: Map<string, string[]>; unread: GuestEntry[] }> {
  const found = { marked: [] as MarkedVm[], attached: new Map<string, string[]>(), unread: [] as GuestEntry[] };
  const read = async ({ node: host, vmid, tags }: GuestEntry): Promise<true> => {
    const vm = { host, vmid };
    const config = await api.config(vm);
    for (const { volid } of drivesOf(config)) found.attached.set(volid, [...(found.attached.get(volid) ?? []), host]);
    // A clone bears its template's tags until it is finished, so there the mark decides.
    const tag = readUnfinishedMark(config.description)?.tag ?? tags.find(namesOwner) ?? seedTagOf(config);
    const observed = tag && (await observeVm(api, { vm, config }));
    if (observed && observed.uuid) found.marked.push({ ...observed, tag, name: config.name ?? '' });
    return true;
  };
  await Promise.all(
    (await api.guests())
      .filter(({ type }) => type === 'qemu')
      .map(async (guest) => {
        if (hosts.includes(guest.node) && (await orNote(`VM ${guest.vmid}`, read(guest)))) return;
        found.unread.push(guest);
      }),
  );
  found.marked.sort((a, b) => a.vmid - b.vmid);
  return found;
}
