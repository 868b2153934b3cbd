import { setTimeout as delay } from 'node:timers/promises';
import type { DesiredVm } from '../../core/machine/attempt.ts';
import type { Claim, FileRef, ObservedVm } from '../../core/machine/claim.ts';
import { DEFAULT_GRACE_SECONDS, type ShutdownRequest } from '../../core/machine/signals.ts';
import { ReasonError } from '../../core/reasons.ts';
import { hasCode, ignoring } from '../client/errors.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import { readSeedVolume, readUnfinishedMark } from '../marks.ts';
import { requireNoSnapshot } from '../volumes/snapshots.ts';
import { requireSoleHolder } from './addresses.ts';
import { applySettings, growBootDisk, markFinished } from './configure.ts';
import { requireNoRival } from './copies.ts';
import { clearHaError, endedHaTasks, HA_PATIENCE_MS, HA_POLL_MS, hasHaError } from './ha.ts';
import { locate, locateOurs, type OurVm } from './locate.ts';
import { observeVm } from './observe.ts';
import { dataDisksOf, drivesOf, volumeNameIn, type Drive } from './read-config.ts';
import { removeReplicas } from './replication.ts';

/** Undefined only if it is certain that the claim's VM does not exist. */
export async function inspectVm(api: ProxmoxApi, claim: Claim): Promise<ObservedVm | undefined> {
  const found = await locate(api, claim);
  return found.state === 'ours' ? observeVm(api, found) : undefined;
}

const LIFE_TASKS = ['qmcreate', 'qmrestore', 'qmstart', 'qmstop', 'qmshutdown', 'qmdestroy'];

/** Its build was cut off between our own create and the first start. */
export async function wasNeverStarted(api: ProxmoxApi, { placement: { host, vmid } }: Claim): Promise<boolean> {
  const latest = (await api.tasks.history(host, { vmid })).find(({ type }) => LIFE_TASKS.includes(type));
  return latest?.type === 'qmcreate' && api.tasks.isOurs(latest);
}

export interface Started {
  vm: ObservedVm;
  warnings: string[];
}

export const startVm = async (api: ProxmoxApi, claim: Claim, notAfter: number): Promise<Started> =>
  startLocated(api, claim, await locateOurs(api, claim), notAfter);

async function startLocated(api: ProxmoxApi, claim: Claim, ours: OurVm, notAfter: number): Promise<Started> {
  const { vm } = ours;
  const hasBeenAround = claim.macs || claim.adopted;
  if (!hasBeenAround) await requireNoRival(api, ours);
  if (!claim.macs) await requireSoleHolder(api, ours);
  const start = async (): Promise<string[]> => {
    // Only a VM that has been around can be an HA resource.
    if (hasBeenAround && hasHaError(await api.status(vm))) await clearHaError(api, vm, notAfter);
    const warnings = await api.until(notAfter).start(vm).catch(ignoring('AlreadyRunning'));
    if (hasBeenAround) await awaitState(api, vm, 'running');
    return warnings ?? [];
  };
  const warnings = await start().catch((error: unknown) => throwNamingLostSeed(error, ours, claim));
  return { vm: await observeVm(api, ours, true), warnings };
}

class SeedLost extends ReasonError {
  readonly details: { lostSeed: FileRef };

  constructor({ host, vmid }: VmAddress, { key, volid }: Drive) {
    const cure = `Apply the Secrets that it was built with, or empty the drive with \`qm set ${vmid} --${key} none,media=cdrom\`; then retry.`;
    super('ProxmoxRefused', `VM ${vmid} cannot start, since its seed ${volid} is not on ${host}. ${cure}`);
    this.details = { lostSeed: { host, volid } };
  }
}

function throwNamingLostSeed(error: unknown, { vm, config }: OurVm, { uuid }: Claim): never {
  const seed = drivesOf(config).find(({ volid }) => readSeedVolume(volid)?.uuid === uuid);
  throw seed && hasCode(error, 'NoSuchVolume') && error.text.includes(seed.volid) ? new SeedLost(vm, seed) : error;
}

/** `mayUnprotect`: it was asked for, or the protection is the manifest's own. One set by hand is a wish to keep the VM. */
export async function stopVm(
  api: ProxmoxApi,
  claim: Claim,
  mayUnprotect: boolean,
  notAfter: number,
): Promise<{ vm?: ObservedVm; warnings: string[] }> {
  const found = await locate(api, claim);
  if (found.state !== 'ours') return { warnings: [] };
  const { vm, config } = found;
  const writes = api.until(notAfter);
  const volumes = dataDisksOf(config, vm.vmid).filter((drive) => volumeNameIn(config, drive));
  await requireNoSnapshot(api, vm, volumes);
  const isProtected = config.protection === '1';
  // An unfinished clone has its template's.
  if (isProtected && !mayUnprotect && !readUnfinishedMark(config.description)) throw protectedByHand(vm);
  await removeReplicas(api, vm, notAfter);
  if (isProtected) await writes.setConfig(vm, { protection: false, digest: config.digest });
  const { status, ha } = await api.status(vm);
  // Without the right to leave HA, the stop becomes a request to HA, and the destroy purges the resource.
  if (ha?.managed) await writes.leaveHa(vm.vmid).catch(ignoring('PermissionDenied'));
  // A volume's data outlives the VM, so the guest is given time to write it out.
  const stop = (): Promise<string[]> =>
    volumes.length > 0 ? writes.shutDown(vm, { timeout: DEFAULT_GRACE_SECONDS, forceStop: true }) : writes.stop(vm);
  const warnings = status === 'stopped' && (!ha?.managed || hasHaError({ ha })) ? [] : await stop();
  if (ha?.managed) await awaitState(api, vm, 'stopped', volumes.length > 0 ? DEFAULT_GRACE_SECONDS * 1000 : 0);
  return { vm: await observeVm(api, found, false), warnings };
}

/** Asks the guest to shut down, and returns once it has. */
export async function shutDownVm(
  api: ProxmoxApi,
  claim: Claim,
  { force = false, graceSeconds = DEFAULT_GRACE_SECONDS }: ShutdownRequest,
  notAfter: number,
): Promise<string[]> {
  const { vm } = await locateOurs(api, claim);
  const { status, ha } = await api.status(vm);
  if (status === 'stopped' && (!ha?.managed || hasHaError({ ha }))) return [];
  if (hasHaError({ ha })) await clearHaError(api, vm, notAfter);
  // To Proxmox a timeout of 0 is none, or for HA a hard stop.
  const warnings = await api.until(notAfter).shutDown(vm, { timeout: Math.max(graceSeconds, 1), forceStop: force });
  if (ha?.managed) await awaitState(api, vm, 'stopped', graceSeconds * 1000);
  return warnings;
}

/** A VM that is to stay stopped must not start with its host. */
export async function setOnBoot(api: ProxmoxApi, claim: Claim, onboot: boolean, notAfter: number): Promise<void> {
  const { vm, config } = await locateOurs(api, claim);
  if ((config.onboot === '1') !== onboot) await api.until(notAfter).setConfig(vm, { onboot, digest: config.digest });
}

const protectedByHand = ({ vmid }: VmAddress): ReasonError =>
  new ReasonError(
    'Protected',
    `VM ${vmid} was protected outside its manifest, so it is left running. ` +
      `Lift that with \`qm set ${vmid} --protection 0\` or \`slipway delete --unprotect\`, or keep the VM with \`--forget\`.`,
  );

/** For an HA resource, a start or stop only files a request. */
async function awaitState(api: ProxmoxApi, vm: VmAddress, wanted: string, graceMs = 0): Promise<void> {
  const deadline = Date.now() + HA_PATIENCE_MS + graceMs;
  for (let now; (now = await api.status(vm)).status !== wanted; await delay(HA_POLL_MS)) {
    if (wanted === 'running' && hasHaError(now)) {
      const [start] = await endedHaTasks(api, vm, 'qmstart');
      if (start) await api.tasks.follow(start);
      const cure = `Look at the tasks of ${vm.host}, fix the cause, then retry.`;
      throw new ReasonError('StartFailed', `HA has given up on starting VM ${vm.vmid}. ${cure}`);
    }
    if (Date.now() > deadline) throw new ReasonError('ProxmoxBusy', `HA has not got VM ${vm.vmid} ${wanted} yet.`);
  }
}

/** Takes a VM that was just created to its first start. A repeat goes on from what the VM's config shows. */
export async function bootVm(
  api: ProxmoxApi,
  claim: Claim,
  { desired, diskBytes }: { desired: DesiredVm; diskBytes: number },
  notAfter: number,
): Promise<Started> {
  const warnings: string[] = [];
  let ours = await locateOurs(api, claim);
  const isUnfinished = readUnfinishedMark(ours.config.description) !== undefined;
  if (isUnfinished) {
    warnings.push(...(await applySettings(api, claim, ours, desired, notAfter)));
    ours = await locateOurs(api, claim);
  }

  const growth = await growBootDisk(api, claim, ours, diskBytes, notAfter);
  if (growth.grown) ours = await locateOurs(api, claim);

  if (isUnfinished) {
    // That Proxmox accepts the digest shows that the VM is still the one that was read, so the start needs no other check.
    await markFinished(api, claim, ours, desired, notAfter);
    delete ours.config.description;
  }
  const started = await startLocated(api, claim, ours, notAfter);
  return { vm: started.vm, warnings: [...warnings, ...growth.warnings, ...started.warnings] };
}
