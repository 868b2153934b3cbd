import { MiB } from '../sizes.ts';
import type { Need } from './filters.ts';
import { ownStorageFirst, type Host, type HostStorage } from './inventory.ts';
import { amount, isObjection, listOf, type Objection } from './objection.ts';
import type { CloneSource, Placement, SchedulingRequest } from './placement.ts';
import type { Usage } from './usage.ts';

export type StorageChoice = Omit<Placement, 'host' | 'vmid'>;

const LACKING = { images: 'NoDiskStorage', iso: 'NoIsoStorage', import: 'NoImportStorage' } as const;
type Content = keyof typeof LACKING;

/** Enough for a seed. An image may be there already, so no more is asked of its storage either. */
const FILE_BYTES = MiB;

/** Where on this host the machine's disks, seed and image would go. */
export function chooseStorages(host: Host, request: Need, usage: Usage): StorageChoice | Objection {
  const boot = chooseBootStorage(host, request, usage);
  if (isObjection(boot)) return boot;
  const lack = checkOtherDisks(host, request, usage);
  if (lack) return lack;
  const fileStorage = (content: 'iso' | 'import'): HostStorage | Objection =>
    firstWithRoom(host, offering(host, content, request.fileStorage[content], request), undefined, () => FILE_BYTES);

  const iso = fileStorage('iso');
  if (isObjection(iso)) return iso;
  const { name, shared, type } = boot.storage;
  const choice = { storage: name, shared, storageType: type, isoStorage: iso.name, isoShared: iso.shared };
  if (request.existing) return choice;
  if (boot.source)
    return {
      ...choice,
      cloneSource: boot.source,
      ...(mustMove(host, boot.storage, boot.source) && { movesDisks: true }),
    };

  const { hostsWithImage } = request;
  if (hostsWithImage?.hosts.includes(host.name) === false)
    return { reason: 'NoImage', detail: `${host.name} has no volume ${hostsWithImage.volume}` };
  const staging = fileStorage('import');
  return isObjection(staging) ? staging : { ...choice, importStorage: { name: staging.name, shared: staging.shared } };
}

export function checkOtherDisks(host: Host, request: Need, usage: Usage): Objection | undefined {
  const roomOn = ({ storage }: { storage: string }): HostStorage | Objection =>
    firstForDisks(host, offering(host, 'images', storage, request), request, usage, (each) =>
      otherBytes(request, each),
    );
  return request.demand.otherDisks.map(roomOn).find(isObjection);
}

function chooseBootStorage(
  host: Host,
  request: Need,
  usage: Usage,
): { storage: HostStorage; source?: CloneSource } | Objection {
  const offered = offering(host, 'images', request.rules.storage, request);
  if (isObjection(offered)) return offered;
  const routes = request.clone ? cloneRoutes(host, offered, request.clone, usage) : undefined;
  if (routes && isObjection(routes)) return routes;
  const candidates = routes?.map(({ storage }) => storage) ?? offered;
  const needed = (each: HostStorage): number => request.demand.diskBytes + otherBytes(request, each);
  const storage = firstForDisks(host, candidates, request, usage, needed);
  if (isObjection(storage)) return storage;
  return { storage, source: routes?.find((route) => route.storage === storage)?.source };
}

/** The template's host makes a clone, and can write one for another host only to shared storage. */
const mustMove = (host: Host, storage: HostStorage, source: CloneSource): boolean =>
  source.host !== host.name && !storage.shared;

/** Each way to clone onto this host: linked before copied before moved, and a local template before a remote one. */
function cloneRoutes(
  host: Host,
  storages: HostStorage[],
  { template, sources }: NonNullable<SchedulingRequest['clone']>,
  usage: Usage,
): { storage: HostStorage; source: CloneSource }[] | Objection {
  const isUp = (source: CloneSource): boolean => {
    const owner = usage.host(source.host);
    return owner !== undefined && owner.unavailable === undefined;
  };
  const readable = sources.filter(
    (source) => isUp(source) && host.storages.some(({ name, active }) => active && name === source.storage),
  );
  const local = readable.filter((source) => source.host === host.name);
  const remote = readable.filter((source) => source.host !== host.name && source.shared);
  const routes = [...local, ...remote].flatMap((source) => storages.map((storage) => ({ storage, source })));
  const cost = ({ storage, source }: (typeof routes)[number]): number =>
    storage.name === source.storage ? 0 : mustMove(host, storage, source) ? 2 : 1;
  if (routes.length > 0) return routes.sort((a, b) => cost(a) - cost(b));

  const places = sources.map((source) => `${source.host}/${source.storage}${isUp(source) ? '' : ' (unavailable)'}`);
  return {
    reason: 'NoCloneSource',
    detail: `${host.name} cannot clone template ${template}, which is on ${listOf(places)}`,
  };
}

/** The active storages that take this content; or only the named one, which nothing ever stands in for. */
function offering(
  host: Host,
  content: Content,
  named: string | undefined,
  { demand }: SchedulingRequest,
): HostStorage[] | Objection {
  const usable = host.storages.filter((storage) => storage.active && storage.content.includes(content));
  const offered = usable.filter(({ name }) => named === undefined || name === named);
  const fitting = offered.filter(({ shared }) => shared || !demand.ha || content === 'import');
  if (fitting.length > 0) return content === 'images' ? fitting : ownStorageFirst(fitting);
  if (offered.length > 0) {
    const local = listOf(offered.map(({ name }) => name));
    return {
      reason: 'NoSharedStorage',
      detail: `${host.name} has only local storage (${local}) for content "${content}"`,
    };
  }
  const reason = LACKING[content];
  if (named === undefined) return { reason, detail: `${host.name} has no active storage for content "${content}"` };
  const storage = host.storages.find(({ name }) => name === named);
  const fault = storage?.active ? `does not allow content "${content}" on` : storage ? 'cannot activate' : 'has no';
  const others = listOf(usable.map(({ name }) => name));
  return { reason, detail: `${host.name} ${fault} storage ${named} (usable: ${others})` };
}

/** The first that has the disks' whole size free, and stays within the bound on overcommit. */
function firstForDisks(
  host: Host,
  candidates: HostStorage[] | Objection,
  { settings: { diskOvercommit: ratio } }: Need,
  usage: Usage,
  neededOn: (storage: HostStorage) => number,
): HostStorage | Objection {
  const roomy = firstWithRoom(host, candidates, usage, neededOn);
  if (isObjection(candidates) || isObjection(roomy) || ratio === false) return roomy;
  const beyond = (storage: HostStorage): Objection | undefined =>
    checkOvercommit(host, storage, { ratio, needed: neededOn(storage), promised: usage.promisedBytes(host, storage) });
  const within = candidates.filter((storage) => !beyond(storage));
  const found = within.length > 0 ? firstWithRoom(host, within, usage, neededOn) : undefined;
  return found && !isObjection(found) ? found : (beyond(roomy) ?? roomy);
}

function checkOvercommit(
  host: Host,
  { name, totalBytes, whyUnlisted }: HostStorage,
  { ratio, needed, promised }: Record<'ratio' | 'needed' | 'promised', number>,
): Objection | undefined {
  if (needed === 0) return undefined;
  if (whyUnlisted !== undefined) {
    const detail = `${host.name} cannot list the disks on ${name} (${whyUnlisted.replace(/\.$/, '')})`;
    return { reason: 'DisksUnlisted', detail };
  }
  const left = totalBytes * ratio - promised;
  if (needed <= left) return undefined;
  const sum = `${amount(promised, Math.ceil)} promised of ${amount(totalBytes)} × ${ratio}`;
  const detail = `${host.name} has ${amount(left)} left to promise on ${name} (${sum}), needs ${amount(needed, Math.ceil)}`;
  return { reason: 'StorageOvercommitted', detail };
}

/** Without `usage`, reserved disks are not counted. */
function firstWithRoom(
  host: Host,
  candidates: HostStorage[] | Objection,
  usage: Usage | undefined,
  neededOn: (storage: HostStorage) => number,
): HostStorage | Objection {
  if (isObjection(candidates)) return candidates;
  const reserved = (storage: HostStorage): number => usage?.reservedBytes(host, storage) ?? 0;
  const free = (storage: HostStorage): number => storage.availableBytes - reserved(storage);
  const found = candidates.find((storage) => free(storage) >= neededOn(storage));
  if (found) return found;
  const roomiest = candidates.reduce((best, storage) => (free(storage) > free(best) ? storage : best));
  const builds = reserved(roomiest) > 0 ? ` (after ${amount(reserved(roomiest))} for builds in flight)` : '';
  const needed = amount(neededOn(roomiest), Math.ceil);
  const detail = `${host.name} has ${amount(free(roomiest))} free on ${roomiest.name}${builds}, needs ${needed}`;
  return { reason: 'InsufficientStorage', detail };
}

const otherBytes = ({ demand }: SchedulingRequest, { name }: HostStorage): number =>
  demand.otherDisks.reduce((sum, { storage, bytes }) => sum + (storage === name ? bytes : 0), 0);
