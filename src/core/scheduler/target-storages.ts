// Where on another host the disks of a VM that moves would go.
import type { Need } from './filters.ts';
import type { Host, HostStorage } from './inventory.ts';
import { isObjection, listOf, type Objection } from './objection.ts';
import type { Demand, LocalStorage, Placement } from './placement.ts';
import { checkOtherDisks, chooseStorages, type StorageChoice } from './storages.ts';
import type { Usage } from './usage.ts';

type Names = NonNullable<Placement['targetStorages']>;

/** Disks keep the name of their storage where they can. */
export function chooseTargetStorages(
  host: Host,
  request: Need,
  from: Placement,
  usage: Usage,
): StorageChoice | Objection {
  const { demand, rules, existing } = request;
  const disks = [{ storage: from.storage, bytes: demand.diskBytes }, ...demand.otherDisks];
  const names: Names = {};
  const settled = new Set<string>();
  const isBoot = ({ name }: LocalStorage): boolean => name === from.storage;
  for (const source of existing?.localStorages?.toSorted((a, b) => Number(isBoot(b)) - Number(isBoot(a))) ?? []) {
    settled.add(source.name);
    const lackOn = (name: string): Objection | undefined => {
      const otherDisks = renamed(
        disks.filter(({ storage }) => settled.has(storage)),
        { ...names, [source.name]: name },
      );
      return checkOtherDisks(host, { ...request, demand: { ...demand, otherDisks } }, usage);
    };
    const lack = lackOn(source.name);
    if (!lack) continue;
    if (isBoot(source) && rules.storage !== undefined) return { ...lack, reason: 'PinnedStorage' };
    // The manifest has chosen a data disk's storage, so no other stands in for one that is only full or down.
    if (source.keepsName || (!isBoot(source) && host.storages.some(({ name }) => name === source.name))) return lack;
    const taken = renamed(disks, names).map(({ storage }) => storage);
    const standIns = standInsFor(source, host, usage.host(from.host), taken);
    if (isObjection(standIns)) return standIns;
    const found = standIns.find(({ name }) => !lackOn(name));
    if (!found) return (standIns[0] && lackOn(standIns[0].name)) ?? lack;
    names[source.name] = found.name;
  }
  const storage = nameIn(names, from.storage);
  const there = { ...request, demand: demandAt(demand, { targetStorages: names }), rules: { ...rules, storage } };
  const choice = chooseStorages(host, there, usage);
  return isObjection(choice) || Object.keys(names).length === 0 ? choice : { ...choice, targetStorages: names };
}

/** Best first: a local one that the source host lacks is most likely its counterpart, and disks that were apart stay so. */
function standInsFor(
  { name, type, unconverted }: LocalStorage,
  host: Host,
  origin: Host | undefined,
  taken: string[],
): HostStorage[] | Objection {
  const usable = host.storages.filter((one) => one.name !== name && one.active && one.content.includes('images'));
  const fitting = usable.filter((one) => unconverted?.types.includes(one.type) ?? true);
  if (unconverted && fitting.length === 0) {
    const types = `which Proxmox copies as it is, and so only to the type ${unconverted.types.join(' or ')}`;
    const others = listOf(usable.map((one) => `${one.name} is ${one.type}`));
    return { reason: 'StorageMismatch', detail: `${host.name} cannot take ${unconverted.what}, ${types} (${others})` };
  }
  const faults = (one: HostStorage): boolean[] => [
    one.shared,
    origin?.storages.some((other) => other.name === one.name) ?? false,
    taken.includes(one.name),
    one.type !== type,
  ];
  const rank = (one: HostStorage): number => faults(one).reduce((sum, fault) => 2 * sum + Number(fault), 0);
  return fitting.toSorted((a, b) => rank(a) - rank(b));
}

const nameIn = (names: Names, storage: string): string => (Object.hasOwn(names, storage) && names[storage]) || storage;

const renamed = (disks: Demand['otherDisks'], names: Names): Demand['otherDisks'] =>
  disks.map((disk) => ({ ...disk, storage: nameIn(names, disk.storage) }));

/** The demand, with its disks on the storages that they have at this place. */
export const demandAt = (demand: Demand, { targetStorages }: Pick<Placement, 'targetStorages'>): Demand =>
  targetStorages ? { ...demand, otherDisks: renamed(demand.otherDisks, targetStorages) } : demand;
