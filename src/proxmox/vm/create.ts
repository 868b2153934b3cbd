import type { DesiredVm, DiskSource, NewVm } from '../../core/machine/attempt.ts';
import type { Claim, FileRef } from '../../core/machine/claim.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { Placement } from '../../core/scheduler/placement.ts';
import { hasCode, hasReason } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { ownTags } from '../installation.ts';
import { unfinishedMark } from '../marks.ts';
import { namingTheSetting } from './configure.ts';
import { requireUnusedUuid } from './copies.ts';
import { finishOf, settingsOf, tagOf, tagsOf } from './desired-config.ts';
import { drivesFor, formatOn, importedDisk, newDisksOf } from './disks.ts';
import { locate, requireCluster } from './locate.ts';
import { requireUnspentUuid } from './uuids.ts';

/** A failure that leaves disks behind, as a create's at joining its pool does. They go on the claim. */
export class LeftDisks extends ReasonError {
  readonly details: { strays: FileRef[] };

  constructor(cause: ReasonError, strays: FileRef[]) {
    super(cause.reason, cause.message);
    this.details = { strays };
  }
}

export interface VmOrder {
  blueprint: DesiredVm;
  origin: DiskSource;
}

/** Safe to repeat: every try asks for the same VMID, and the identity is written with the VM. */
export async function createVm(
  api: ProxmoxApi,
  claim: Claim,
  { blueprint: desired, origin, workerStart }: VmOrder & { workerStart: number },
  notAfter: number,
): Promise<NewVm> {
  const { placement } = claim;
  const { host, vmid, storage, cloneSource } = placement;
  const { pool } = desired.vm.options;
  const mark = unfinishedMark(claim.uuid, tagOf(desired));
  const writes = api.until(notAfter);
  await requireUnusedUuid(api, claim, tagOf(desired));
  const create = (send: () => Promise<string[]>): Promise<string[]> =>
    createOnce(api, claim, () => requireUnspentUuid(api, claim.uuid, workerStart).then(send));

  if ('volid' in origin) {
    const config = {
      ...settingsOf(desired, claim),
      ...(await newDisksOf(api, desired.vm, placement)),
      ...finishOf(desired, ['scsi0']),
      scsi0: await importedDisk(api, placement, origin.volid, desired.vm.hardware.diskOptions),
      // A token with rights on the pool alone may not tag a VM until it is in that pool.
      ...(pool ? { pool, description: mark } : { tags: [...tagsOf(desired), ...ownTags(api)].join(';') }),
    };
    return { unfinished: !!pool, warnings: await create(() => writes.create(placement, config)) };
  }

  if (!cloneSource) throw new Error('A clone was placed without a source');
  // It throws if the disks will not fit, which is better known before there is a VM.
  drivesFor(desired.vm, placement);
  const copyTo = placement.movesDisks ? cloneSource.storage : storage;
  const params = {
    newid: vmid,
    name: desired.ref.name,
    description: mark,
    pool,
    target: cloneSource.host === host ? undefined : host,
    ...(origin.linked
      ? { full: false }
      : { full: true, storage: copyTo, format: await formatOn(api, placement, copyTo) }),
  };
  const clone = (): Promise<string[]> => writes.clone(cloneSource, params).catch(namingTheSetting(api, claim, desired));
  return { unfinished: true, warnings: await create(clone) };
}

/** Ends with the claim's VM at the claim's VMID, made by `send` or by an earlier try. */
export async function createOnce(api: ProxmoxApi, claim: Claim, send: () => Promise<string[]>): Promise<string[]> {
  await requireCluster(api, claim);
  if (claim.notAfter !== undefined && (await isOurs(api, claim))) return [];
  try {
    return await send();
  } catch (error) {
    if (hasCode(error, 'PoolJoinFailed')) throw new LeftDisks(error, createdDisks(error.log, claim.placement.host));
    if (hasCode(error, 'NoSuchVolume')) await requireFileStorages(api, claim.placement);
    // Both of these are also what our own create looks like to a second try.
    if (!hasReason(error, 'VmidTaken', 'LockTimeout')) throw error;
    if (await isOurs(api, claim)) return [];
    throw hasReason(error, 'VmidTaken') ? new ReasonError('ConfigChanged', error.message) : error;
  }
}

/** A create looks for its image and seed without activating their storages, so it takes an outage for a missing file. */
async function requireFileStorages(api: ProxmoxApi, { host, isoStorage, importStorage }: Placement): Promise<void> {
  await api.volumes(host, isoStorage, { content: 'iso' });
  if (importStorage) await api.volumes(host, importStorage.name, { content: 'import' });
}

async function isOurs(api: ProxmoxApi, claim: Claim): Promise<boolean> {
  const { state } = await locate(api, claim);
  if (state === 'foreign') throw new ReasonError('VmidTaken', `Someone else took VMID ${claim.placement.vmid}.`);
  return state === 'ours';
}

const createdDisks = (log: string[], host: string): FileRef[] =>
  log.flatMap((line) => /successfully created disk '([^,']+)/.exec(line)?.[1] ?? []).map((volid) => ({ host, volid }));
