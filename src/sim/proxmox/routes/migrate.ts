import { checkUnlocked, disksOf, isHaManaged, isRunning, type Guest } from '../cluster/guest.ts';
import { runAsHaManager } from '../cluster/ha.ts';
import { localDrives, moveGuest } from '../cluster/migration.ts';
import { storageOf } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
import { sleep } from '../cluster/time.ts';
import { ApiError, badParams } from '../errors.ts';
import { isCdrom } from '../schema/devices.ts';
import { nodeName, storageId } from '../schema/formats.ts';
import { each, flag, integer, oneOf, required, rootOnly, since9, text } from '../schema/params.ts';
import { onVm, route, VM, type Call } from './route.ts';

const permission = onVm('VM.Migrate');
const params = {
  ...each('online with-local-disks', flag),
  target: required(nodeName),
  targetstorage: storageId,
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

function preview({ cluster, node, vm }: Call): unknown {
  const others = [...cluster.hosts.keys()].filter((name) => name !== node);
  const missingOn = (name: string): string[] => [
    ...new Set(
      disksOf(vm)
        .filter((volid) => !cluster.storeAnyState(name, volid))
        .map(storageOf),
    ),
  ];
  const blocked = others.filter((name) => missingOn(name).length > 0);
  return {
    running: Number(isRunning(vm)),
    allowed_nodes: others.filter((name) => !blocked.includes(name)),
    not_allowed_nodes: Object.fromEntries(blocked.map((name) => [name, { unavailable_storages: missingOn(name) }])),
    local_disks: localDrives(cluster, vm).map(([drivename, drive]) => ({
      drivename,
      volid: drive.file,
      cdrom: Number(isCdrom(drive)),
    })),
    local_resources: [],
    'mapped-resources': Object.keys(vm.config).filter((key) => key.startsWith('hostpci')),
  };
}

function startMigration(call: Call): string {
  const { cluster, node, vmid } = call;
  const target = call.text('target');
  if (target === node) throw badParams({ target: 'target is local node.' });
  cluster.checkQuorum();
  cluster.host(target);
  const { vm } = call;
  checkUnlocked(vm);
  if (isRunning(vm) && !call.flag('online')) throw new ApiError("can't migrate running VM without --online");
  for (const volid of disksOf(vm)) cluster.store(target, call.params.targetstorage ?? storageOf(volid));
  if (!isHaManaged(vm)) return call.spawnLocked('qmigrate', (task) => migrate(call, task)).upid;
  return call.spawn('hamigrate', vmid, async (task) => {
    task.print(`Requesting HA migration for VM ${vmid} to node ${target}`);
    await task.work();
    void sleep(cluster.seconds.ha).then(() => runAsHaManager(cluster, vm, 'qmigrate', (move) => migrate(call, move)));
  }).upid;
}

/** The exit status never gives the cause; only the log does. */
async function migrate(call: Call, task: Task): Promise<void> {
  const { cluster, vm } = call;
  checkUnlocked(vm);
  vm.config.lock = 'migrate';
  const move = async (): Promise<void> => {
    checkMovable(call, vm);
    await task.work(cluster.seconds.migrate);
    moveGuest(cluster, vm, call.text('target'), call.params.targetstorage);
  };
  const abort = (cause: string): string => {
    task.print(`ERROR: ${cause}`);
    return 'migration aborted';
  };
  await task.attempt(move, abort, () => delete vm.config.lock);
  delete vm.config.lock;
  task.print('migration finished successfully');
}

function checkMovable(call: Call, vm: Guest): void {
  if (!call.cluster.host(call.text('target')).online) {
    throw new ApiError("Can't connect to destination address using public key");
  }
  for (const [, drive] of localDrives(call.cluster, vm)) {
    const refusal = `can't migrate local disk '${drive.file}'`;
    if (isCdrom(drive)) throw new ApiError(`${refusal}: local cdrom image`);
    if (isRunning(vm) && !call.flag('with-local-disks')) {
      throw new ApiError(`${refusal}: can't live migrate attached local disks without with-local-disks option`);
    }
  }
}
