// What a VM needs of the host that it moves to, and the move itself.
import { storageOf } from '../../core/ids.ts';
import type { AttemptInput } from '../../core/machine/attempt.ts';
import type { Claim, ObservedVm } from '../../core/machine/claim.ts';
import type { MovePlan } from '../../core/machine/vm-plans.ts';
import { groupBy } from '../../core/maps.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { BarredHost, Demand, LocalStorage, Placement } from '../../core/scheduler/placement.ts';
import { MiB } from '../../core/sizes.ts';
import { hasReason } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { LocalVolume } from '../client/replies.ts';
import { placementRequestOf, siteOf } from '../hosts/place.ts';
import { readSeedVolume } from '../marks.ts';
import { barredByCpu, barredByProxmox, barredByReplication } from './barred-hosts.ts';
import { disableCommand, hasHaError, hostsBarredByHa, migrateByHa } from './ha.ts';
import { locateOurs } from './locate.ts';
import { observeVm } from './observe.ts';
import { bootDiskOf, drivesOf } from './read-config.ts';
import { hardwareIn } from './read-spec.ts';
import { jobsOf } from './replication.ts';
import { isReplica, tiesOf, unconvertedAmong, type MovingVm } from './ties.ts';

type Input = Pick<AttemptInput, 'ref' | 'spec'> & {
  from: string;
  to?: string;
  /** The targets that this attempt has tried. */
  refused?: BarredHost[];
};

/** Undefined if the VM is not on `from`. It fails if no host could take the VM as it is, and only reads. */
export async function planMove(api: ProxmoxApi, claim: Claim, input: Input): Promise<MovePlan | undefined> {
  const { ref, spec, from, to, refused = [] } = input;
  const { vm, config: next } = await locateOurs(api, claim);
  if (vm.host !== from) return undefined;
  if (spec.scheduling.node === from) {
    throw new ReasonError('NoRoom', `spec.node ties it to ${from}. Take that out of its manifest, and apply it.`);
  }
  const [current, check, status, storages, jobs] = await Promise.all([
    api.config(vm, { current: true }),
    api.migrationCheck(vm),
    api.status(vm),
    api.storages(from, ['images', 'iso']),
    jobsOf(api, vm),
  ]);
  const isLocal = (volid: string): boolean => check.local_disks.some((one) => one.volid === volid);
  const seed = drivesOf(next).find(({ volid }) => isLocal(volid) && readSeedVolume(volid)?.uuid === claim.uuid);
  const moving: MovingVm = { vm, current, next, check, storages, seed: seed?.volid, isReplicated: jobs.length > 0 };
  const ties = tiesOf(moving);
  if (hasHaError(status)) ties.push(`HA has given up on it. Retry the machine, or run ${disableCommand(vm.vmid)}.`);
  if (ties.length > 0) throw new ReasonError('CannotMigrate', ties.join(' '));

  // HA passes no choice of storage on, and a replica is on the storage of the same name.
  const localStorages = localStoragesOf(moving, !!status.ha?.managed || moving.isReplicated);
  const ownChoice = [...localStorages.map(({ name }) => name), ...(seed ? [storageOf(seed.volid)] : [])];
  const targets = Object.keys(check.not_allowed_nodes);
  const ha = { running: check.running, companions: check['dependent-ha-resources'], targets };
  const barred = [
    ...refused,
    ...barredByProxmox(moving, ownChoice),
    ...barredByReplication(moving, jobs, targets),
    ...(await barredByCpu(api, moving)),
    ...(status.ha?.managed ? await hostsBarredByHa(api, vm, ha) : []),
  ];

  const boot = bootDiskOf(current);
  const storage = boot ? storageOf(boot.volid) : claim.placement.storage;
  const placement = { ...claim.placement, host: from, storage, shared: !!boot && !isLocal(boot.volid) };
  const request = placementRequestOf(ref, spec, claim.uuid);
  const demand = { ...request.demand, ...hardwareNeeds(moving, claim), ...(await diskNeeds(api, moving, storage)) };
  const rules = { ...request.rules, preferredHost: jobs[0]?.target ?? request.rules.preferredHost };
  const existing = { placement, to: 'move', host: to, barred, localStorages } as const;
  return {
    site: await siteOf(api),
    request: { ...request, clusterId: claim.clusterId, demand, rules, existing },
    seed: seed && { drive: seed.key, file: seed.volid.replace(/^.*\//, '') },
  };
}

/** The VM's local disks, by the storages that the token sees. Any other keeps its name, and Proxmox judges it. */
function localDisksOf({ check, storages, seed }: MovingVm): Map<string, LocalVolume[]> {
  const isSeen = (volid: string): boolean => storages.some(({ storage }) => storage === storageOf(volid));
  const disks = check.local_disks.filter(({ volid }) => volid !== seed && isSeen(volid));
  return groupBy(
    disks.sort((a, b) => a.volid.localeCompare(b.volid)),
    ({ volid }) => storageOf(volid),
  );
}

const localStoragesOf = (moving: MovingVm, keepsName: boolean): LocalStorage[] =>
  [...localDisksOf(moving)].map(([name, volumes]) => ({
    ...{ name, type: moving.storages.find(({ storage }) => storage === name)?.type ?? '' },
    ...{ keepsName, unconverted: unconvertedAmong(moving, volumes) },
  }));

/** The VM arrives as it runs, and must fit there after its next start too. */
function hardwareNeeds(
  { vm, current, next }: MovingVm,
  { held = [] }: Claim,
): Pick<Demand, 'cpus' | 'memoryBytes' | 'bridges'> {
  const both = [current, next].map((config) => hardwareIn(config, vm.vmid));
  const bridges = [
    ...both.flatMap(({ nics }) => nics.flatMap((nic) => nic?.bridge || [])),
    ...held.flatMap(({ field, value }) => (field.endsWith('.bridge') ? String(value) : [])),
  ];
  return {
    cpus: Math.max(...both.map(({ cpu, sockets }) => cpu * sockets)),
    memoryBytes: Math.max(...both.map(({ memory }) => memory)) * MiB,
    bridges: [...new Set(bridges)],
  };
}

/** A shared disk takes no room, but its storage must be up there. So it is with a replica that the VM must go to. */
async function diskNeeds(
  api: ProxmoxApi,
  moving: MovingVm,
  bootStorage: string,
): Promise<Pick<Demand, 'diskBytes' | 'otherDisks' | 'ha'>> {
  const { vm, current, check, storages } = moving;
  const bytes = new Map<string, number>();
  for (const { volid, cdrom } of drivesOf(current))
    if (!cdrom && storages.some(({ storage, shared }) => shared && storage === storageOf(volid)))
      bytes.set(storageOf(volid), 0);
  for (const [storage, volumes] of localDisksOf(moving)) {
    const copied = volumes.filter((volume) => !(check.running && isReplica(moving, volume)));
    // The config has no size for an unused disk.
    const listed = copied.every(({ size }) => size) ? [] : await api.volumes(vm.host, storage, { vmid: vm.vmid });
    const sizeOf = ({ volid, size }: LocalVolume): number =>
      size || (listed.find((one) => one.volid === volid)?.size ?? 0);
    bytes.set(
      storage,
      copied.reduce((sum, volume) => sum + sizeOf(volume), 0),
    );
  }
  const otherDisks = [...bytes].flatMap(([storage, bytes]) => (storage === bootStorage ? [] : { storage, bytes }));
  // An HA resource takes its disks along as they are, whether shared or replicated.
  return { diskBytes: bytes.get(bootStorage) ?? 0, otherDisks, ha: undefined };
}

export interface Move {
  from: Pick<Placement, 'host'>;
  to: Pick<Placement, 'host' | 'targetStorages'>;
}

/** Safe to repeat: a VM that has left `from`, for whatever host, is not moved again. */
export async function migrateVm(
  api: ProxmoxApi,
  claim: Claim,
  { from, to }: Move,
  notAfter: number,
): Promise<{ vm: ObservedVm; warnings: string[] }> {
  const { vm } = await locateOurs(api, claim);
  const warnings: string[] = [];
  const request = async (): Promise<void> => {
    // A storage that the list does not name keeps its name.
    const targetstorage =
      Object.entries(to.targetStorages ?? {})
        .map((pair) => pair.join(':'))
        .join(',') || undefined;
    try {
      warnings.push(...(await api.until(notAfter).migrate(vm, { target: to.host, targetstorage })));
    } catch (error) {
      // The clean-up after a move can fail too.
      if (!hasReason(error, 'CannotMigrate') || (await locateOurs(api, claim)).vm.host === from.host) throw error;
      warnings.push(error.message);
    }
  };
  if (vm.host === from.host) await ((await api.status(vm)).ha?.managed ? migrateByHa(api, vm, request) : request());
  const moved = await locateOurs(api, claim);
  if (moved.config.lock === 'migrate') throw new ReasonError('VmLocked', `VM ${vm.vmid} is still being migrated.`);
  return { vm: await observeVm(api, moved), warnings };
}
