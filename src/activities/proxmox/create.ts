import { hasCode, hasReason } from '../../clients/proxmox/errors.ts';
import type { ProxmoxApi } from '../../clients/proxmox/index.ts';
import type { Blueprint, Origin } from '../../model/attempt.ts';
import type { Claim, FileRef } from '../../model/machine.ts';
import { ReasonError } from '../../model/reasons.ts';
import { locate } from './locate.ts';
import { unfinishedMark } from './marks.ts';
import { finishOf, importedDisk, newDisksOf, settingsOf, tagOf, tagsOf } from './vm-config.ts';

export interface Created {
  unfinished: boolean;
  warnings: string[];
}

/** When a create fails at joining its pool, Proxmox frees the VMID but not the disks. */
class LeftDisks extends ReasonError {
  readonly details: { strays: FileRef[] };

  constructor(cause: ReasonError, strays: FileRef[]) {
    super(cause.reason, cause.message);
    this.details = { strays };
  }
}

/** Safe to repeat: every try asks for the same VMID, and the identity is written with the VM. */
export async function createVm(
  api: ProxmoxApi,
  claim: Claim,
  { blueprint, origin }: { blueprint: Blueprint; origin: Origin },
  notAfter: number,
): Promise<Created> {
  const { placement } = claim;
  const { host, vmid, storage, cloneSource } = placement;
  const { pool } = blueprint.vm.options;
  const mark = unfinishedMark(claim.uuid, tagOf(blueprint));
  const writes = api.until(notAfter);

  if ('volid' in origin) {
    const config = {
      ...settingsOf(blueprint, claim),
      ...newDisksOf(blueprint, storage),
      ...finishOf(blueprint, 'scsi0'),
      scsi0: importedDisk(storage, origin.volid),
      // A token with rights on the pool alone may not tag a VM until it is in that pool.
      ...(pool ? { pool, description: mark } : { tags: tagsOf(blueprint) }),
    };
    return { unfinished: !!pool, warnings: await createOnce(api, claim, () => writes.create(placement, config)) };
  }

  if (!cloneSource) throw new Error('A clone was placed without a source');
  const params = {
    newid: vmid,
    name: blueprint.ref.name,
    description: mark,
    pool,
    target: cloneSource.host === host ? undefined : host,
    ...(origin.linked ? { full: false } : { full: true, storage }),
  };
  return { unfinished: true, warnings: await createOnce(api, claim, () => writes.clone(cloneSource, params)) };
}

/** Ends with the claim's VM at the claim's VMID, made by `send` or by an earlier try. */
export async function createOnce(api: ProxmoxApi, claim: Claim, send: () => Promise<string[]>): Promise<string[]> {
  if (claim.notAfter !== undefined && (await isOurs(api, claim))) return [];
  try {
    return await send();
  } catch (error) {
    if (hasCode(error, 'PoolJoinFailed')) throw new LeftDisks(error, createdDisks(error.log, claim.placement.host));
    // Both of these are also what our own create looks like to a second try.
    if (!hasReason(error, 'VmidTaken', 'LockTimeout')) throw error;
    if (await isOurs(api, claim)) return [];
    throw hasReason(error, 'VmidTaken') ? new ReasonError('ConfigChanged', error.message) : error;
  }
}

async function isOurs(api: ProxmoxApi, claim: Claim): Promise<boolean> {
  const { state } = await locate(api, claim);
  if (state === 'foreign') throw new ReasonError('VmidTaken', `Someone else took VMID ${claim.placement.vmid}.`);
  return state === 'ours';
}

const createdDisks = (log: string[], host: string): FileRef[] =>
  log.flatMap((line) => /successfully created disk '([^,']+)/.exec(line)?.[1] ?? []).map((volid) => ({ host, volid }));
