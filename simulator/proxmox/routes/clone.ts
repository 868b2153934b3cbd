import { randomUUID } from 'node:crypto';
import { configFile, isShared } from '../cluster/cluster.ts';
import { DiskMaker } from '../cluster/disks.ts';
import { checkUnlocked, isRunning, isTemplate, type Guest } from '../cluster/guest.ts';
import { isBase, storageOf } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
import { ApiError, denied } from '../errors.ts';
import {
  attachedDrives,
  hasVolume,
  isCdrom,
  isCloudInit,
  isDriveKey,
  nicsOf,
  printDrive,
  printNic,
  type Drive,
} from '../schema/devices.ts';
import { dnsName, nodeName, poolId, printSize, storageId, vmId } from '../schema/formats.ts';
import { flag, integer, oneOf, required, text, upTo, type Values } from '../schema/params.ts';
import { splitProperties } from '../schema/property-string.ts';
import { checkPoolExists } from './create.ts';
import { checkResourceRights } from './option-rights.ts';
import { checkHoldsDisks } from './options.ts';
import { route, VM, type Call, type Permission } from './route.ts';

const params = {
  newid: required(vmId),
  name: dnsName,
  description: text,
  pool: poolId,
  full: flag,
  storage: storageId,
  format: oneOf('raw qcow2 vmdk'),
  target: nodeName,
  snapname: upTo(40),
  bwlimit: integer(0),
};

const permission: Permission = (caller, { vmid, newid, pool }) => {
  caller.require(`/vms/${vmid}`, 'VM.Clone');
  if (!caller.can(`/vms/${newid}`, 'VM.Allocate') && !(pool && caller.can(`/pool/${pool}`, 'VM.Allocate')))
    throw denied();
};

export const cloneRoute = route(`POST ${VM}/clone`, { params, permission }, startClone);

interface Plan {
  source: Guest;
  newid: number;
  target: string;
  disks: { key: string; drive: Drive; linked: boolean }[];
}

/** Unlike a create, a clone claims its VMID only inside the task, so racing clones all get a UPID. */
function startClone(call: Call): string {
  const { cluster, node, vmid } = call;
  checkPoolExists(call);
  const { source, newid } = planClone(call);
  return call.spawn('qmclone', vmid, (task) =>
    cluster.lockVm({ node, vmid, task, patience: 'brief', shared: !isRunning(source) }, () =>
      cluster.lockVm({ node, vmid: newid, task, patience: 'brief' }, () => clone(call, task, planClone(call))),
    ),
  ).upid;
}

function planClone(call: Call): Plan {
  const { cluster, node, vmid } = call;
  const { storage, snapname, full } = call.params;
  const target = call.params.target === 'localhost' ? node : (call.params.target ?? node);
  const newid = Number(call.params.newid);
  cluster.host(target);
  if (storage) checkHoldsDisks(cluster.enabledStore(node, storage).config);
  if (storage && target !== node && !cluster.enabledStore(target, storage).shared) {
    throw new ApiError(`can't clone to non-shared storage '${storage}'`);
  }
  cluster.checkQuorum();
  const source = cluster.existingVm(node, vmid);
  checkUnlocked(source);
  if (snapname) throw new ApiError(`snapshot '${snapname}' does not exist`);
  const linked = full === undefined ? isTemplate(source) : full === '0';
  const needsFull = ['storage', 'format'].find((name) => call.params[name]);
  if (linked && needsFull) throw new ApiError(`parameter '${needsFull}' not allowed for linked clones`);
  const drives = attachedDrives(source.config);
  for (const [, drive] of drives) checkDriveAccess(call, drive);
  for (const [key, value] of Object.entries(source.config)) checkResourceRights(call, key, value);
  const volumes = drives.filter(([, drive]) => hasVolume(drive));
  if (target !== node && volumes.some(([, { file }]) => !isShared(cluster.definition(storageOf(file))))) {
    throw new ApiError(`can't clone VM to node '${target}' (VM uses local storage)`);
  }
  if (cluster.findVm(node, newid)) throw new ApiError(`unable to create VM ${newid}: config file already exists`);
  const disks = volumes.filter(([, drive]) => !isCdrom(drive)).map(([key, drive]) => planDisk(key, drive, linked));
  return { source, newid, target, disks };
}

function checkDriveAccess({ cluster, caller, params }: Call, drive: Drive): void {
  if (drive.file === 'none') return;
  if (drive.file === 'cdrom') return caller.require('/', 'Sys.Console');
  if (!hasVolume(drive)) throw new ApiError(`unable to parse volume ID '${drive.file}'`);
  const { name } = cluster.definition(storageOf(drive.file));
  if (drive.media !== 'cdrom') caller.require(`/storage/${params.storage ?? name}`, 'Datastore.AllocateSpace');
}

function planDisk(key: string, drive: Drive, link: boolean): Plan['disks'][number] {
  const linked = link && !isCloudInit(drive) && key !== 'tpmstate0';
  if (linked && !isBase(drive.file)) {
    throw new ApiError(`Linked clone feature is not supported for '${drive.file}' (${key})`);
  }
  return { key, drive, linked };
}

async function clone(call: Call, task: Task, plan: Plan): Promise<void> {
  const { cluster, node } = call;
  if (cluster.guests.has(plan.newid)) {
    throw new ApiError(`close (rename) atomic file '/etc/pve/${configFile(node, plan.newid)}' failed: File exists`);
  }
  const guest = cluster.claimVmid(node, plan.newid, { lock: 'clone', description: 'qmclone temporary file' });
  const disks = new DiskMaker(cluster, task);
  const config = clonedOptions(call, plan);
  const copy = async (): Promise<void> => {
    for (const { key, drive, linked } of plan.disks) {
      task.print(`create ${linked ? 'linked' : 'full'} clone of drive ${key} (${drive.file})`);
      const from = cluster.storeOf(node, drive.file);
      const source = from.find(drive.file);
      if (!source) throw new ApiError(from.missingText(drive.file));
      const { clone: linkTime, fullClone: copyTime = linkTime } = cluster.seconds;
      const isTiny = isCloudInit(drive) || /^(efidisk|tpmstate)/.test(key);
      const { format, storage = from.name } = call.params;
      const origin = { source, sourcePath: from.path(drive.file), linked };
      const spec = { owner: plan.newid, size: source.size, format, ...origin, cloudInit: isCloudInit(drive) };
      const { volid, size } = await disks.copy(
        cluster.store(node, storage),
        spec,
        isTiny ? 0 : linked ? linkTime : copyTime,
      );
      config[key] = printDrive({ ...drive, file: volid, ...(drive.size && { size: printSize(size) }) });
      guest.config = { ...config, lock: 'clone' };
    }
    await task.work();
    cluster.checkWritable(guest);
  };
  await task.attempt(
    copy,
    (cause) => `clone failed: ${cause}`,
    () => {
      disks.undo();
      cluster.releaseVmid(guest);
    },
  );
  Object.assign(guest, { config, node: plan.target, pool: call.params.pool });
}

/** Everything but the disks. The uuid and MACs are new; tags, CD-ROMs and protection come along. */
function clonedOptions({ params }: Call, { source, disks }: Plan): Values {
  const { template, parent, smbios1, name = source.vmid, ...rest } = source.config;
  const isCopied = (key: string): boolean =>
    !isDriveKey(key) || !(key.startsWith('unused') || disks.some((disk) => disk.key === key));
  const config = Object.fromEntries(Object.entries(rest).filter(([key]) => isCopied(key)));
  for (const [key, nic] of nicsOf(config)) config[key] = printNic({ ...nic, macaddr: undefined });
  const smbios = Object.entries({ ...splitProperties(smbios1, 'uuid'), uuid: randomUUID() });
  config.smbios1 = smbios.map(([key, value]) => `${key}=${value}`).join(',');
  config.name = params.name ?? `Copy-of-VM-${name}`;
  if (config.vmgenid) config.vmgenid = randomUUID();
  if (params.description) config.description = params.description;
  return config;
}
