import { DiskMaker } from '../cluster/disks.ts';
import { checkDigest, checkUnlocked, digestOf, withChanges, type Guest } from '../cluster/guest.ts';
import { applyChanges } from '../cluster/hotplug.ts';
import type { Task } from '../cluster/tasks.ts';
import { ApiError, badParams } from '../errors.ts';
import { isCdrom, isDriveKey, readDrive } from '../schema/devices.ts';
import { splitList, storageId } from '../schema/formats.ts';
import { each, flag, integer, rootOnly, text, upTo, type Values } from '../schema/params.ts';
import { splitProperties } from '../schema/property-string.ts';
import { vmOptions } from '../schema/vm-options.ts';
import { checkDeviceRights, checkDriveRights, checkOptionRights } from './option-rights.ts';
import { realiseDrive, requestedOptions, tidyTags } from './options.ts';
import { awaitBriefly, onVm, route, VM, type Call } from './route.ts';
import { checkTagRights } from './tag-rights.ts';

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
  route(`GET ${VM}/config`, { permission: onVm('VM.Audit'), params: { current: flag, snapshot: text } }, (call) => {
    const { vm } = call;
    const { snapshot } = call.params;
    const saved = snapshot && vm.snapshots?.[snapshot];
    if (snapshot && !saved) throw new ApiError(`snapshot '${snapshot}' does not exist`);
    const config = Object.entries(saved || (call.flag('current') ? vm.config : withChanges(vm.config, vm.pending)));
    return { ...Object.fromEntries(config.map(([key, value]) => [key, typed(key, value)])), digest: digestOf(vm) };
  }),
  route(`GET ${VM}/pending`, { permission: onVm('VM.Audit') }, ({ vm }) => [
    ...Object.keys({ ...vm.config, ...vm.pending }).map((key) => ({
      key,
      value: typed(key, vm.config[key]),
      ...(vm.pending[key] === null ? { delete: 1 } : { pending: typed(key, vm.pending[key]) }),
    })),
    { key: 'digest', value: digestOf(vm) },
  ]),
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
  // The balloon in force counts even if this request deletes it; only `balloon=0` or a lower value gets past.
  const { memory, balloon } = { ...vm.config, ...withChanges({}, vm.pending), ...call.params };
  const touchesMemory = 'memory' in call.params || 'balloon' in call.params;
  if (touchesMemory && Number(balloon) > Number(splitProperties(memory, 'current').current ?? 512)) {
    throw new ApiError('balloon value too large (must be smaller than assigned memory)');
  }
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
  for (const key of remove) checkOptionRights(call, key);
  checkChangeable(call);
  return { set, remove, revert };
}

/**
 * Not atomic. Each key is checked and stored as pending, and only then is anything applied, so a failure leaves the keys
 * before it pending, even on a stopped VM. A real host takes the keys in random order; here it is alphabetical.
 */
async function update(call: Call, { set, remove, revert }: Changes, task?: Task): Promise<void> {
  const { cluster } = call;
  const vm = checkChangeable(call);
  await task?.work();
  cluster.checkWritable(vm);
  // The order from before this request, so a drive that comes or goes can overwrite a `boot` that is sent with it.
  let order = splitList(splitProperties(vm.config.boot, 'legacy').order);
  const reorder = (devices: string[]): void => {
    order = devices;
    vm.pending.boot = order.length > 0 ? `order=${order.join(';')}` : ' ';
  };
  for (const key of revert) delete vm.pending[key];
  for (const key of remove) {
    const old = vm.config[key] ?? vm.pending[key];
    if (!old) {
      task?.print(`cannot delete '${key}' - not set in current configuration!`);
      continue;
    }
    if (isDriveKey(key) && vm.config.protection === '1')
      throw new ApiError(`can't remove drive '${key}' - protection mode enabled`);
    checkValueRights(call, key, old, undefined);
    if (order.includes(key)) reorder(order.filter((device) => device !== key));
    vm.pending[key] = null;
  }
  for (const key of Object.keys(set).sort()) {
    const value = set[key] ?? '';
    checkValueRights(call, key, vm.config[key], value);
    if (key === 'boot') checkBootOrder(vm, value, { set, remove, revert });
    vm.pending[key] = (await storedValue(call, task, key, value)) || null;
    if (isDriveKey(key) && isCdrom(readDrive(value)) && order.length > 0 && !order.includes(key))
      reorder([...order, key]);
  }
  const changed = [...remove, ...Object.keys(set)];
  await applyChanges(cluster, vm, { changed, force: call.flag('force'), task });
}

/** Replacing or removing a value takes the same rights as setting it, so a NIC on a forbidden bridge cannot be taken off. */
function checkValueRights(call: Call, key: string, old: string | undefined, value: string | undefined): void {
  if (key === 'tags') return checkTagRights(call, old, value);
  for (const one of [old, value].filter((given) => given !== undefined)) {
    if (isDriveKey(key)) checkDriveRights(call, one);
    else checkDeviceRights(call, key, one, value === undefined ? 'delete' : 'modify');
  }
}

function checkBootOrder(vm: Guest, boot: string, { set, remove }: Changes): void {
  const exists = (device: string): boolean => Boolean(vm.config[device] ?? vm.pending[device] ?? set[device]);
  const missing = splitList(splitProperties(boot, 'legacy').order).find(
    (device) => !exists(device) || remove.includes(device),
  );
  if (missing) throw new ApiError(`invalid bootorder: device '${missing}' does not exist'`);
}

async function storedValue(call: Call, task: Task | undefined, key: string, value: string): Promise<string> {
  if (!isDriveKey(key)) return key === 'tags' ? tidyTags(value) : value;
  const disks = new DiskMaker(call.cluster, task);
  try {
    return await realiseDrive({ call, task, disks }, key, readDrive(value));
  } catch (error) {
    disks.undo();
    throw error;
  }
}
