import type { Caller } from '../cluster/access.ts';
import { isShared } from '../cluster/cluster.ts';
import { freeVolume } from '../cluster/disks.ts';
import { describeName, storageOf, type Store } from '../cluster/store.ts';
import type { StorageConfig } from '../config.ts';
import { ApiError, badParams } from '../errors.ts';
import { contentType, nodeName, splitList, storageId, vmId } from '../schema/formats.ts';
import { each, flag, integer, text } from '../schema/params.ts';
import { awaitBriefly, needs, route, STORAGE, type Call } from './route.ts';

const readPrivileges = ['Datastore.Audit', 'Datastore.AllocateSpace'];
const reading = { permission: needs('/storage/{storage}', ...readPrivileges), needsWorker: true };
const listParams = { ...each('enabled format', flag), content: text, storage: storageId, target: nodeName };

export const storageRoutes = [
  route('GET /storage', { params: { type: text } }, listDefinitions),
  route('GET /nodes/{node}/storage', { params: listParams, needsWorker: true }, listStorages),
  route(`GET ${STORAGE}/status`, reading, (call) => storageStatus(call, storeInPath(call).config)),
  route(`GET ${STORAGE}/content`, { ...reading, params: { content: contentType, vmid: vmId } }, listContent),
  route(`GET ${STORAGE}/content/{volume}`, { needsWorker: true }, describeVolume),
  route(`DELETE ${STORAGE}/content/{volume}`, { params: { delay: integer(1, 30) } }, deleteVolume),
];

const storeInPath = (call: Call): Store => call.cluster.store(call.node, call.text('storage'));

const visibleStorages = ({ cluster, caller }: Call): StorageConfig[] =>
  cluster.config.storages.filter(({ name }) => caller.canAny(`/storage/${name}`, readPrivileges));

export function parseVolumeName(volid: string): NonNullable<ReturnType<typeof describeName>> {
  const described = describeName(volid);
  if (!described) throw new ApiError(`unable to parse directory volume name '${volid.replace(/^[^:]*:/, '')}'`);
  return described;
}

/** The right to read a volume or attach it to `vmid`. */
export function checkVolumeAccess(caller: Caller, volid: string, vmid?: number): void {
  const { owner } = parseVolumeName(volid);
  const path = `/storage/${storageOf(volid)}`;
  if (caller.can(path, 'Datastore.Allocate') || (owner && owner === vmid)) return;
  if (!owner) return caller.require(path, 'Datastore.AllocateSpace', 'Datastore.Audit');
  caller.require(path, 'Datastore.Audit');
  caller.require(`/vms/${owner}`, 'VM.Config.Disk');
}

function listDefinitions(call: Call): unknown[] {
  return visibleStorages(call)
    .filter(({ type }) => (call.params.type ?? type) === type)
    .map((storage) => ({
      storage: storage.name,
      type: storage.type,
      content: storage.content.join(','),
      shared: isShared(storage) ? 1 : undefined,
      disable: storage.enabled ? undefined : 1,
      nodes: storage.nodes?.join(','),
    }));
}

/** Storages that are disabled or meant for other nodes are listed too, unless `enabled` is set. */
function listStorages(call: Call): unknown[] {
  const { storage, target = call.node } = call.params;
  const contents = splitList(call.params.content);
  return visibleStorages(call)
    .filter(({ name }) => (storage ?? name) === name)
    .filter(({ content }) => contents.length === 0 || content.some((type) => contents.includes(type)))
    .filter((config) => target === call.node || (isShared(config) && (config.nodes?.includes(target) ?? true)))
    .map((config) => ({ storage: config.name, ...storageStatus(call, config) }))
    .filter(({ enabled }) => enabled || !call.flag('enabled'));
}

function storageStatus({ cluster, node }: Call, config: StorageConfig): { enabled: number } & Record<string, unknown> {
  const store = cluster.storesOn(node).find((candidate) => candidate.config === config);
  const active = store !== undefined && cluster.isActive(store, node);
  return {
    type: config.type,
    content: config.content.join(','),
    shared: Number(isShared(config)),
    enabled: Number(config.enabled && store !== undefined),
    active: Number(active),
    ...(active
      ? { total: store.total, used: store.used, avail: store.free, used_fraction: store.used / store.total }
      : { total: 0, used: 0, avail: 0 }),
  };
}

function listContent(call: Call): unknown[] {
  const store = storeInPath(call);
  const mayRead = (volid: string): boolean => {
    try {
      checkVolumeAccess(call.caller, volid);
      return true;
    } catch {
      return false;
    }
  };
  return (call.params.vmid ? store.ownedBy(call.vmid) : store.volumes)
    .filter(({ content, volid }) => (call.params.content ?? content) === content && mayRead(volid))
    .map(({ volid, content, format, size, ctime, owner }) => ({ volid, content, format, size, ctime, vmid: owner }));
}

function volumeInPath(call: Call): string {
  const [storage, volume] = [call.text('storage'), call.text('volume')];
  if (!volume.includes(':')) return `${storage}:${volume}`;
  if (storageOf(volume) === storage) return volume;
  throw badParams({ storage: `storage ID mismatch (${storageOf(volume)} != ${storage})` });
}

function describeVolume(call: Call): unknown {
  const volid = volumeInPath(call);
  const store = storeInPath(call);
  checkVolumeAccess(call.caller, volid);
  const volume = store.find(volid);
  if (!volume) throw new ApiError(`volume_size_info on '${volid}' failed - no format`);
  const format = volume.format === 'iso' ? 'raw' : volume.format;
  return { path: store.path(volid), format, size: volume.virtualSize ?? volume.size, used: volume.written };
}

/** Nothing checks whether a VM uses the volume. */
function deleteVolume(call: Call): Promise<string | null> {
  const volid = volumeInPath(call);
  const store = storeInPath(call);
  const { owner } = parseVolumeName(volid);
  call.caller.require(`/storage/${store.name}`, 'Datastore.Allocate');
  const deletion = call.spawn('imgdel', owner ? `${owner}@${store.name}` : store.name, async (task) => {
    await task.work();
    if (!store.find(volid)) task.print(`disk image '${store.path(volid)}' does not exist`);
    await freeVolume(call.cluster, store, volid, task);
    task.print(`Removed volume '${volid}'`);
  });
  return awaitBriefly(deletion, call.params.delay);
}
