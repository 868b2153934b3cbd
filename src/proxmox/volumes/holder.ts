// The VM that has a volume while no machine does.
import { storageOf } from '../../core/ids.ts';
import { volumeNameOf, type VolumeId } from '../../core/machine/volumes.ts';
import { ReasonError } from '../../core/reasons.ts';
import { formatProperties, type Params } from '../client/encoding.ts';
import { hasReason } from '../client/errors.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import type { VmConfig } from '../client/replies.ts';
import { locate } from '../vm/locate.ts';
import { drivesOf, tagsIn, type Drive } from '../vm/read-config.ts';
import { describeHolder, holderTags, holderUuid, holderVmids, readHolderMark, type HolderMark } from './marks.ts';

export const HOLDER_DRIVE = 'scsi0';

export interface Holder {
  vm: VmAddress;
  config: VmConfig;
  mark: HolderMark;
  /** Unset before the volume has come, and after it has gone. */
  drive?: Drive;
}

/** Undefined only if it is certain that there is none. */
export async function findHolder(api: ProxmoxApi, id: VolumeId): Promise<Holder | undefined> {
  for (const vmid of holderVmids(id)) {
    if (await api.isFree(vmid)) continue;
    const host = (await api.guests()).find((guest) => guest.vmid === vmid)?.node ?? (await api.onlineHosts())[0] ?? '';
    // As for a create whose outcome is unknown: a guest that shows no identity may be this one.
    const where = { uuid: holderUuid(id), placement: { host, vmid }, stage: 'sent', notAfter: 0 } as const;
    const found = await locate(api, where).catch((error: unknown) => {
      if (!hasReason(error, 'HostOffline', 'LostAccess')) throw error;
      throw new ReasonError(error.reason, `VM ${vmid} may have the volume ${volumeNameOf(id)}. ${error.message}`);
    });
    if (found.state === 'ours') return holderOf(id, found.vm, found.config);
  }
  return undefined;
}

export function heldDriveOf(config: VmConfig): Drive | undefined {
  const drives = drivesOf(config).filter(({ cdrom }) => !cdrom);
  return drives.find(({ key }) => key === HOLDER_DRIVE) ?? drives[0];
}

function holderOf(id: VolumeId, vm: VmAddress, config: VmConfig): Holder {
  const drive = heldDriveOf(config);
  // A person may have moved the disk, or rewritten the description.
  const mark = { ...id, storage: '', ...readHolderMark(config.description) };
  return { vm, config, drive, mark: drive ? { ...mark, storage: storageOf(drive.volid) } : mark };
}

export const readAgain = async (api: ProxmoxApi, { vm, mark }: Holder): Promise<Holder> =>
  holderOf(mark, vm, await api.config(vm));

export async function createHolder(
  api: ProxmoxApi,
  beside: VmAddress,
  mark: HolderMark,
  notAfter: number,
): Promise<Holder> {
  const vm = { host: beside.host, vmid: await freeVmidFor(api, mark) };
  const pool = await poolFor(api, vm, beside);
  const config = {
    name: `slipway-volume-${volumeNameOf(mark)}`,
    smbios1: formatProperties(undefined, { uuid: holderUuid(mark) }),
    description: describeHolder(mark),
    protection: true,
    // A token with rights on the pool alone may not tag a VM until it is in that pool.
    ...(pool ? { pool } : { tags: holderTags(mark).join(';') }),
  };
  try {
    await api.until(notAfter).create(vm, config);
  } catch (error) {
    // An earlier try has landed meanwhile, and the next one finds it.
    throw hasReason(error, 'VmidTaken') ? new ReasonError('ConfigChanged', error.message) : error;
  }
  return holderOf(mark, vm, await api.config(vm));
}

/** That of the VM beside it. A token that is limited to a resource pool is not told that, but knows its own. */
async function poolFor(api: ProxmoxApi, holder: VmAddress, beside: VmAddress): Promise<string | undefined> {
  const { pool } = (await api.guests()).find(({ vmid }) => vmid === beside.vmid) ?? {};
  if (pool || (await api.privileges(`/vms/${holder.vmid}`)).includes('VM.Allocate')) return pool;
  const paths = Object.entries(await api.allPrivileges()).filter(([, held]) => held.includes('VM.Allocate'));
  return paths.flatMap(([path]) => /^\/pool\/(.+)$/.exec(path)?.[1] ?? []).sort()[0];
}

async function freeVmidFor(api: ProxmoxApi, id: VolumeId): Promise<number> {
  const vmids = holderVmids(id);
  // An earlier try may land between the look for a holder and this one.
  const taken: number[] = [];
  for (const vmid of vmids) {
    if (!(await api.isFree(vmid))) taken.push(vmid);
    else if (taken.length === 0 || !(await findHolder(api, id))) return vmid;
    else throw new ReasonError('ConfigChanged', `The holder of ${volumeNameOf(id)} has just been made.`);
  }
  throw new ReasonError(
    'VolumeBlocked',
    `The volume ${volumeNameOf(id)} is kept under VMID ${vmids.join(' or ')}, and other guests have both. Free one, then retry.`,
  );
}

/** A new mark changes the holder's digest, so no hand-over that was sent earlier can still run. */
export async function markHolder(
  api: ProxmoxApi,
  holder: Holder,
  { mark, drive }: { mark: HolderMark; drive?: Params },
  notAfter: number,
): Promise<Holder> {
  const { vm, config } = holder;
  const tags = [...new Set([...tagsIn(config), ...holderTags(mark)])];
  const description = describeHolder(mark);
  const isMarked = config.description?.trim() === description && tags.length === tagsIn(config).length;
  if (isMarked && config.protection === '1' && !drive) return holder;
  const changes = { ...drive, description, tags: tags.join(';'), protection: true, digest: config.digest };
  await api.until(notAfter).setConfig(vm, changes);
  return readAgain(api, holder);
}

/** A destroy carries no digest. One that runs late is refused all the same, since every holder in use is protected. */
export async function destroyHolder(api: ProxmoxApi, { vm, config }: Holder, notAfter: number): Promise<void> {
  const writes = api.until(notAfter);
  await writes.setConfig(vm, { protection: false, digest: config.digest });
  await writes.destroy(vm);
}
