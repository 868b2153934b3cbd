import { checkUnlocked, isHaManaged, isRunning } from '../cluster/guest.ts';
import { relatedTo, rivalsOn, sidOf } from '../cluster/ha-rules.ts';
import { checkNotFailed, migrateByHa, refuseInTask } from '../cluster/ha.ts';
import { localDevicesOf, unmappedOn } from '../cluster/local-devices.ts';
import { checkReplicationTarget, migrateVm, type Migration } from '../cluster/migration.ts';
import { storageOf } from '../cluster/store.ts';
import { localVolumesOf } from '../cluster/vm-volumes.ts';
import { ApiError, badParams } from '../errors.ts';
import { attachedDrives, hasVolume } from '../schema/devices.ts';
import { nodeName, splitList } from '../schema/formats.ts';
import { each, flag, integer, oneOf, required, rootOnly, since9, text } from '../schema/params.ts';
import { onVm, route, VM, type Call } from './route.ts';

const permission = onVm('VM.Migrate');
const params = {
  ...each('online with-local-disks', flag),
  target: required(nodeName),
  targetstorage: text,
  bwlimit: integer(0),
  force: rootOnly(flag),
  migration_type: rootOnly(oneOf('secure insecure')),
  migration_network: rootOnly(text),
  'with-conntrack-state': since9(flag),
};

export const migrateRoutes = [
  route(`GET ${VM}/migrate`, { permission, params: { target: nodeName }, needsWorker: true }, preview),
  route(`POST ${VM}/migrate`, { permission, params }, startMigration),
];

/** It knows nothing of dead hosts, room, snapshots' or replication's limits, or which hosts an HA rule allows. */
function preview(call: Call): unknown {
  const { cluster, node } = call;
  cluster.checkQuorum();
  const { vm } = call;
  checkUnlocked(vm);
  const devices = localDevicesOf(cluster, vm);
  const asksHa = cluster.release >= 9 && isHaManaged(vm);
  const storages = attachedDrives(vm.config).flatMap(([, drive]) => (hasVolume(drive) ? storageOf(drive.file) : []));
  const obstaclesOn = (name: string): object => {
    const lists = {
      unavailable_storages: [...new Set(storages)]
        .filter((storage) => !cluster.enabledStores(name).some((store) => store.name === storage))
        .sort(),
      'unavailable-resources': unmappedOn(cluster, devices, name),
      'blocking-ha-resources': (asksHa ? rivalsOn(cluster, vm, name) : []).map((rival) => ({
        sid: sidOf(rival),
        cause: 'resource-affinity',
      })),
    };
    return Object.fromEntries(Object.entries(lists).filter(([, list]) => list.length > 0));
  };
  const others = [...cluster.hosts.keys()].filter((name) => name !== node);
  return {
    running: Number(isRunning(vm)),
    allowed_nodes: others.filter((name) => Object.keys(obstaclesOn(name)).length === 0),
    not_allowed_nodes: Object.fromEntries(others.map((name) => [name, obstaclesOn(name)])),
    local_disks: localVolumesOf(cluster, vm)
      .filter(({ shared }) => !shared)
      .map(withNumbers),
    local_resources: devices.blocking,
    'mapped-resources': Object.keys(devices.mapped).sort(),
    'mapped-resource-info': devices.mapped,
    'dependent-ha-resources': asksHa ? relatedTo(cluster, vm, 'positive').map(sidOf) : undefined,
    'has-dbus-vmstate': cluster.release < 9 ? undefined : 1,
  };
}

const withNumbers = (flags: object): object =>
  Object.fromEntries(Object.entries(flags).map(([key, value]) => [key, typeof value === 'boolean' ? +value : value]));

function startMigration(call: Call): string {
  const { cluster, node, vmid } = call;
  const target = call.text('target');
  if (target === node) throw badParams({ target: 'target is local node.' });
  cluster.checkQuorum();
  cluster.host(target);
  const { vm } = call;
  checkUnlocked(vm);
  if (isRunning(vm) && !call.flag('online')) throw new ApiError("can't migrate running VM without --online");
  checkReplicationTarget(vm, target);
  const migration = { target, storageFor: storageMap(call, target), withLocalDisks: call.flag('with-local-disks') };
  if (!isHaManaged(vm))
    return call.spawnLocked('qmigrate', (task) => migrateVm(cluster, call.vm, task, migration)).upid;
  return call.spawn('hamigrate', vmid, async (task) => {
    task.print(`Requesting HA migration for VM ${vmid} to node ${target}`);
    await task.work();
    const command = `migrate ${sidOf(vm)} ${target}`;
    checkNotFailed(task, vm, command);
    const [rival] = rivalsOn(cluster, vm, target);
    if (rival) {
      const why = `resource '${sidOf(rival)}' on target node '${target}' in negative affinity with resource '${sidOf(vm)}'`;
      refuseInTask(task, command, `cannot migrate resource '${sidOf(vm)}' to node '${target}': - ${why}`);
    }
    migrateByHa(cluster, vm, target);
  }).upid;
}

/** `targetstorage` is one storage for all, pairs such as `a:b,c:d`, or `1` for the same names. */
function storageMap(
  { cluster, caller, vm, vmid, params: { targetstorage = '1' } }: Call,
  target: string,
): Migration['storageFor'] {
  if (targetstorage === '1') {
    for (const [, drive] of attachedDrives(vm.config))
      if (hasVolume(drive)) cluster.enabledStore(target, storageOf(drive.file));
    return undefined;
  }
  caller.require(`/vms/${vmid}`, 'VM.Config.Disk');
  const pairs = splitList(targetstorage).map((entry) => (entry.includes(':') ? entry.split(':') : ['', entry]));
  for (const [, storage = ''] of pairs) {
    const store = cluster.enabledStore(target, storage);
    caller.require(`/storage/${storage}`, 'Datastore.AllocateSpace');
    if (!store.accepts('images')) throw new ApiError(`storage '${storage}' does not support vm images`);
  }
  const mapped = (source: string): string | undefined => pairs.find(([from]) => from === source)?.[1];
  return (source) => mapped(source) ?? mapped('') ?? source;
}
