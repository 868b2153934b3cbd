import { digestOf, isRunning } from '../cluster/guest.ts';
import { deleteSnapshot, takeSnapshot } from '../cluster/vm-snapshots.ts';
import { ApiError } from '../errors.ts';
import { configId } from '../schema/formats.ts';
import { flag, required, text } from '../schema/params.ts';
import { onVm, route, VM, type Call } from './route.ts';

const permission = onVm('VM.Snapshot');
const snapname = required(configId);

export const snapshotRoutes = [
  route(`GET ${VM}/snapshot`, { permission: onVm('VM.Audit'), needsWorker: true }, list),
  route(`POST ${VM}/snapshot`, { permission, params: { snapname, vmstate: flag, description: text } }, create),
  route(`DELETE ${VM}/snapshot/{snapname}`, { permission, params: { snapname, force: flag } }, remove),
];

function list({ vm }: Call): object[] {
  const taken = Object.entries(vm.snapshots ?? {}).map(([name, { snaptime, vmstate, parent, description = '' }]) => ({
    ...{ name, parent, description },
    ...{ snaptime: Number(snaptime), vmstate: Number(vmstate !== undefined) },
  }));
  const now = { digest: digestOf(vm), running: Number(isRunning(vm)), parent: vm.config.parent };
  return [...taken, { name: 'current', description: 'You are here!', ...now }];
}

function create(call: Call): string {
  const name = call.text('snapname');
  if (name === 'current' || name.toLowerCase() === 'pending')
    throw new ApiError(`unable to use snapshot name '${name.toLowerCase()}' (reserved name)`);
  call.cluster.vm(call.node, call.vmid);
  return call.spawnLocked('qmsnapshot', async (task) => {
    await task.work();
    call.cluster.checkWritable(call.vm);
    takeSnapshot(call.cluster, call.vm, name, call.flag('vmstate'));
    const { description } = call.params;
    if (description) Object.assign(call.vm.snapshots?.[name] ?? {}, { description });
  }).upid;
}

function remove(call: Call): string {
  return call.spawnLocked('qmdelsnapshot', async (task) => {
    await task.work();
    call.cluster.checkWritable(call.vm);
    deleteSnapshot(call.cluster, call.vm, call.text('snapname'));
  }).upid;
}
