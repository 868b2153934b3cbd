import { setTimeout as delay } from 'node:timers/promises';
import { storageOf } from '../../core/ids.ts';
import type { AttemptInput } from '../../core/machine/attempt.ts';
import type { Claim, ObservedVm } from '../../core/machine/claim.ts';
import type { MovePlan } from '../../core/machine/vm-plans.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { Placement } from '../../core/scheduler/placement.ts';
import { MiB } from '../../core/sizes.ts';
import { ignoring, hasReason } from '../client/errors.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import { placementRequestOf, siteOf } from '../hosts/place.ts';
import { readSeedVolume } from '../marks.ts';
import { locateOurs, type OurVm } from './locate.ts';
import { observeVm } from './observe.ts';
import { HA_PATIENCE_MS } from './power.ts';
import { bootDiskOf, drivesOf, isOwnedBy, type Drive } from './read-config.ts';
import { hardwareIn } from './read-spec.ts';

// What a VM needs of the host that it moves to, and what keeps it from moving at all. It only reads.

type Input = Pick<AttemptInput, 'ref' | 'spec'> & { from: string; to?: string };

/** Undefined if the VM is not on `from`. */
export async function planMove(
  api: ProxmoxApi,
  claim: Claim,
  { ref, spec, from, to }: Input,
): Promise<MovePlan | undefined> {
  const ours = await locateOurs(api, claim);
  const { vm, config } = ours;
  if (vm.host !== from) return undefined;
  if (spec.scheduling.node === from) {
    throw new ReasonError('NoRoom', `spec.node ties it to ${from}. Take that out of its manifest, and apply it.`);
  }
  const [storages, { status }] = await Promise.all([api.storages(from, ['images', 'iso']), api.status(vm)]);
  const isShared = ({ volid }: Drive): boolean =>
    storages.some((one) => one.shared && one.storage === storageOf(volid));
  const drives = drivesOf(config).filter(({ volid }) => volid.includes(':'));
  const local = drives.filter((drive) => !isShared(drive));
  const seed = local.find(({ volid }) => readSeedVolume(volid)?.uuid === claim.uuid);
  const others = local.filter((drive) => drive !== seed);
  const blocker = blockerOf(ours, others, status === 'running');
  if (blocker) throw new ReasonError('CannotMigrate', blocker);

  const boot = bootDiskOf(config);
  const storage = boot ? storageOf(boot.volid) : claim.placement.storage;
  const disks = drives
    .filter(({ cdrom }) => !cdrom)
    .map((disk) => ({ storage: storageOf(disk.volid), bytes: isShared(disk) ? 0 : disk.bytes }));
  const { cpu, sockets, memory, nics, cpuType } = hardwareIn(config, vm.vmid);
  const request = placementRequestOf(ref, spec, claim.uuid);
  const nextBridges = (claim.held ?? []).flatMap(({ field, value }) =>
    field.endsWith('.bridge') ? String(value) : [],
  );
  const demand = {
    ...{ ...request.demand, cpus: cpu * sockets, memoryBytes: memory * MiB },
    diskBytes: disks.reduce((sum, disk) => sum + (disk.storage === storage ? disk.bytes : 0), 0),
    otherDisks: disks.filter((disk) => disk.storage !== storage),
    bridges: [...new Set([...nics.flatMap((nic) => nic?.bridge || []), ...nextBridges])],
  };
  const placement = { ...claim.placement, host: from, storage, shared: !!boot && isShared(boot) };
  const alike =
    status === 'running' && /^(host|max)\b/.test(cpuType ?? '') ? await hostsWithCpuOf(api, from) : undefined;
  const hosts = alike?.filter((host) => request.rules.hosts?.includes(host) ?? true) ?? request.rules.hosts;
  const existing = { placement, to: 'move', host: to } as const;
  return {
    site: await siteOf(api),
    request: { ...request, clusterId: claim.clusterId, demand, rules: { ...request.rules, hosts }, existing },
    seed: seed && { drive: seed.key, file: seed.volid.replace(/^.*\//, '') },
  };
}

/** Proxmox would find these only in the task, and name them only in its log. */
function blockerOf({ vm, config }: OurVm, local: Drive[], running: boolean): string | undefined {
  const device = Object.keys(config).find((key) => /^(hostpci|usb)\d+$/.test(key) && !config[key]?.startsWith('spice'));
  if (device && running)
    return `Its device ${device} is the host's, so it cannot move while it runs. Stop the machine first.`;
  for (const { key, volid, cdrom } of local) {
    if (cdrom && !/cloudinit(\.\w+)?$/.test(volid))
      return `Its drive ${key} holds ${volid}, which is only on ${vm.host}. Eject that.`;
    if (!isOwnedBy(vm.vmid, volid))
      return `Its drive ${key} holds ${volid}, which is another's and only on ${vm.host}. Have its owner detach it.`;
    if (/base-\d+-[^/]+\//.test(volid))
      return `Its disk ${volid} is a linked clone of a template on ${vm.host}. Move the disk to another storage with \`qm disk move\`, or replace the machine.`;
  }
  return undefined;
}

/** Proxmox does not check this, and a guest that loses CPU features under its feet crashes. */
async function hostsWithCpuOf(api: ProxmoxApi, from: string): Promise<string[]> {
  const online = await api.onlineHosts();
  const models = await Promise.all(online.map((host) => api.cpuModel(host).catch(ignoring('HostOffline'))));
  const own = models[online.indexOf(from)];
  const alike = online.filter((host, index) => host !== from && models[index] === own);
  if (alike.length > 0 || online.length === 1) return alike;
  const message = `It uses its host's own CPU type, and no other host has a ${own}. Stop the machine first, or give it another hardware.cpuType.`;
  throw new ReasonError('CannotMigrate', message);
}

export interface Move {
  from: Pick<Placement, 'host' | 'storage'>;
  to: Pick<Placement, 'host' | 'storage'>;
}

/** Safe to repeat: a VM that has left `from`, for whatever host, is not moved again. */
export async function migrateVm(
  api: ProxmoxApi,
  claim: Claim,
  { from, to }: Move,
  notAfter: number,
): Promise<{ vm: ObservedVm; warnings: string[] }> {
  const { vm, config } = await locateOurs(api, claim);
  const warnings: string[] = [];
  if (vm.host === from.host) {
    const storages = new Set(drivesOf(config).flatMap(({ volid, cdrom }) => (cdrom ? [] : storageOf(volid) || [])));
    // A list of pairs leaves a storage that it does not name without a target.
    const pairs = [...storages].map((name) => `${name}:${name === from.storage ? to.storage : name}`);
    const targetstorage = to.storage === from.storage ? undefined : pairs.join(',');
    const { ha } = await api.status(vm);
    try {
      warnings.push(...(await api.until(notAfter).migrate(vm, { target: to.host, targetstorage })));
    } catch (error) {
      // The clean-up after a move can fail too.
      if (!hasReason(error, 'CannotMigrate') || (await locateOurs(api, claim)).vm.host === from.host) throw error;
      warnings.push(error.message);
    }
    if (ha?.managed) await awaitHaMove(api, vm);
  }
  const moved = await locateOurs(api, claim);
  if (moved.config.lock === 'migrate') throw new ReasonError('VmLocked', `VM ${vm.vmid} is still being migrated.`);
  return { vm: await observeVm(api, moved), warnings };
}

/** For an HA resource, the task only files a request. If HA's own migration fails, the VM just stays. */
async function awaitHaMove(api: ProxmoxApi, { host, vmid }: VmAddress): Promise<void> {
  for (let deadline = Date.now() + HA_PATIENCE_MS; ; await delay(1_000)) {
    const guest = (await api.guests()).find((one) => one.vmid === vmid);
    if (guest?.lock === 'migrate') deadline = Date.now() + HA_PATIENCE_MS;
    else if (guest?.node !== host) return;
    if (Date.now() < deadline) continue;
    const message = `HA has not moved VM ${vmid}. Look at \`ha-manager status\`, and at the tasks of ${host}.`;
    throw new ReasonError('CannotMigrate', message);
  }
}
