import { DiskMaker, freeVolume } from '../cluster/disks.ts';
import { checkDigest, checkUnlocked, digestOf, isRunning, withChanges, type Guest } from '../cluster/guest.ts';
import { describeName } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
import { ApiError, badParams } from '../errors.ts';
import { isCdrom, isDriveKey, readDrive } from '../schema/devices.ts';
import { splitList, storageId } from '../schema/formats.ts';
import { each, flag, integer, rootOnly, text, upTo, type Values } from '../schema/params.ts';
import { splitProperties } from '../schema/property-string.ts';
import { vmOptions } from '../schema/vm-options.ts';
import { checkOptionRights, checkTagRights } from './option-rights.ts';
import { realiseDrive, requestedOptions, tidyTags, type DriveWork } from './options.ts';
import { awaitBriefly, onVm, route, VM, type Call } from './route.ts';

const configPrivileges = 'Disk CDROM CPU Memory Network HWType Options Cloudinit'.split(' ');
const permission = onVm(...configPrivileges.map((name) => `VM.Config.${name}`));
const params = {
  ...vmOptions,
  ...each('delete revert', text),
  digest: upTo(40),
  force: flag,
  skiplock: rootOnly(flag),
};
const taskParams = { ...params, background_delay: integer(1, 30), 'import-working-storage': storageId };

export const vmConfigRoutes = [
  route(`GET ${VM}/config`, { permission: onVm('VM.Audit'), params: { current: flag } }, (call) => {
    const { vm } = call;
    const config = Object.entries(call.flag('current') ? vm.config : withChanges(vm.config, vm.pending));
    return { ...Object.fromEntries(config.map(([key, value]) => [key, typed(key, value)])), digest: digestOf(vm) };
  }),
  route(`GET ${VM}/pending`, { permission: onVm('VM.Audit') }, ({ vm: { config, pending } }) =>
    Object.keys({ ...config, ...pending }).map((key) => ({
      key,
      value: typed(key, config[key]),
      ...(pending[key] === null ? { delete: 1 } : { pending: typed(key, pending[key]) }),
    })),
  ),
  route(`PUT ${VM}/config`, { permission, params }, (call) => {
    const changes = requestedChanges(call);
    return call.cluster.lockVm({ node: call.node, vmid: call.vmid }, () => update(call, changes));
  }),
  route(`POST ${VM}/config`, { permission, params: taskParams }, async (call) => {
    const { cluster, node, vmid } = call;
    const changes = requestedChanges(call);
    if (cluster.release < 9.2) await cluster.lockVm({ node, vmid }, () => checkChangeable(call));
    const updating = call.spawnLocked('qmconfig', (task) => update(call, changes, task));
    return awaitBriefly(updating, call.params.background_delay, `failed to update VM ${vmid}: `);
  }),
];

/** Integers and booleans come back as numbers; `memory` and `cpulimit` are strings. */
function typed(key: string, value: string | undefined): string | number | undefined {
  if (value === undefined) return undefined;
  if (key === 'description') return value.trimEnd();
  if (key === 'cipassword') return '**********';
  return ['integer', 'boolean'].includes(vmOptions[key]?.type ?? '') ? Number(value) : value;
}

interface Changes {
  set: Values;
  remove: string[];
  revert: string[];
}

function checkChangeable(call: Call): Guest {
  const { vm } = call;
  checkDigest(vm, call.params.digest);
  if (!call.flag('skiplock')) checkUnlocked(vm);
  return vm;
}

function requestedChanges(call: Call): Changes {
  const set = requestedOptions(call);
  const [remove, revert] = [splitList(call.params.delete), splitList(call.params.revert)];
  if (Object.keys(set).length + remove.length + revert.length === 0) throw new ApiError('no options specified');
  for (const key of remove) {
    if (!Object.hasOwn(vmOptions, key)) throw badParams({ delete: `unknown option '${key}'` });
    if (key in set) throw badParams({ delete: `you can't use '-${key}' and -delete ${key}' at the same time` });
  }
  const { config } = checkChangeable(call);
  for (const key of remove) checkOptionRights(call, key, config[key] ?? '');
  if ('tags' in set || remove.includes('tags')) checkTagRights(call, config.tags, set.tags);
  if (set.tags) set.tags = tidyTags(set.tags);
  return { set, remove, revert };
}

/** Not atomic: what was written before a failure stays. */
async function update(call: Call, { set, remove, revert }: Changes, task?: Task): Promise<void> {
  const vm = checkChangeable(call);
  await task?.work();
  call.cluster.checkWritable(vm);
  const { order: bootOrder } = splitProperties(vm.config.boot, 'legacy');
  for (const key of revert) delete vm.pending[key];
  for (const key of remove) {
    if (isDriveKey(key)) await changeDrive({ call, task, disks: new DiskMaker(call.cluster, task) }, key, null);
    else write(vm, key, null);
  }
  for (const key of Object.keys(set).sort()) {
    const value = set[key] ?? '';
    if (!isDriveKey(key)) write(vm, key, value);
    else await changeDrive({ call, task, disks: new DiskMaker(call.cluster, task) }, key, value);
  }
  // On a real host chance decides whether this overwrites a `boot` of the same request. Here it always does.
  const order = splitList(bootOrder);
  const cdroms = Object.keys(set).filter((key) => isDriveKey(key) && isCdrom(readDrive(set[key] ?? '')));
  const unlisted = cdroms.filter((key) => !order.includes(key));
  if (bootOrder && unlisted.length > 0) write(vm, 'boot', `order=${[...order, ...unlisted].join(';')}`);
}

const hotPluggable =
  /^(name|description|tags|onboot|protection|startup|lock|hookscript|shares|balloon|cpulimit|cpuunits|tablet|(net|scsi|virtio|unused)\d+)$/;

function write(vm: Guest, key: string, value: string | null): void {
  const old = vm.config[key] ?? null;
  const changesMedium = isDriveKey(key) && [old, value].every((drive) => drive && isCdrom(readDrive(drive)));
  delete vm.pending[key];
  if (isRunning(vm) && !hotPluggable.test(key) && !changesMedium && value !== old) vm.pending[key] = value;
  else vm.config = withChanges(vm.config, { [key]: value || null });
}

/** A disk that is taken off stays with the VM as `unusedN`, until that is deleted too or `force` is set. */
async function changeDrive(work: DriveWork, key: string, requested: string | null): Promise<void> {
  const { cluster, vm } = work.call;
  const old = readDrive(vm.config[key] ?? 'none');
  const replacesDisk = describeName(old.file)?.owner === vm.vmid && old.file !== readDrive(requested ?? '').file;
  if (vm.config.protection === '1' && (replacesDisk || (requested === null && key in vm.config))) {
    throw new ApiError(`can't remove drive '${key}' - protection mode enabled`);
  }
  const realise = (drive: string): Promise<string> =>
    realiseDrive(work, key, readDrive(drive)).catch((error: unknown) => {
      work.disks.undo();
      throw error;
    });
  write(vm, key, requested === null ? null : await realise(requested));
  if (!replacesDisk || key in vm.pending) return;
  if (key.startsWith('unused') || work.call.flag('force') || old.media === 'cdrom') {
    return freeVolume(cluster, cluster.storeOf(vm.node, old.file), old.file, work.task);
  }
  let index = 0;
  while (`unused${index}` in vm.config) index++;
  vm.config[`unused${index}`] = old.file;
}
