import type { Guest } from '../cluster/guest.ts';
import { addJob, dropJob, removeJobLater } from '../cluster/replication.ts';
import { ApiError, badParams } from '../errors.ts';
import { nodeName } from '../schema/formats.ts';
import { decimal, each, flag, matching, oneOf, required, upTo } from '../schema/params.ts';
import { route, type Call, type Permission } from './route.ts';

const JOBS = '/cluster/replication';
const id = required(matching(/[1-9]\d{2,8}-\d{1,9}/));
const settings = {
  ...{ id, type: required(oneOf('local')), target: required(nodeName) },
  ...{ disable: flag, schedule: upTo(128), rate: decimal(1), comment: upTo(4096) },
};

/** Version 8 has no privilege for it, and asks for the right to change every storage. */
const permission: Permission = (caller, params, { release }) =>
  release < 9
    ? caller.require('/storage', 'Datastore.Allocate')
    : caller.require(`/vms/${parseInt(params.id ?? '')}`, 'VM.Replicate');

export const replicationRoutes = [
  route(`GET ${JOBS}`, {}, ({ cluster, caller }) =>
    [...cluster.guests.values()].filter(({ vmid }) => caller.can(`/vms/${vmid}`, 'VM.Audit')).flatMap(describeJobs),
  ),
  route(`POST ${JOBS}`, { permission, params: settings }, (call) => {
    const guest = guestOf(call);
    if (!guest) throw new ApiError(`Guest '${parseInt(call.text('id'))}' does not exist.`);
    addJob(call.cluster, guest, { id: call.text('id'), target: call.text('target'), disable: call.flag('disable') });
  }),
  route(`DELETE ${JOBS}/{id}`, { permission, params: { id, ...each('keep force', flag) } }, remove),
];

const guestOf = (call: Call): Guest | undefined => call.cluster.guests.get(parseInt(call.text('id')));

const describeJobs = ({ vmid, node, replication = [] }: Guest): object[] =>
  replication.map(({ disable, ...job }) => ({
    ...{ ...job, type: 'local', guest: vmid, jobnum: Number(job.id.split('-')[1]), source: node },
    disable: disable ? 1 : undefined,
  }));

/** With `force` the job goes at once, and its replicas stay. */
function remove(call: Call): void {
  const guest = guestOf(call);
  const job = guest?.replication?.find((one) => one.id === call.text('id'));
  if (call.flag('force') && call.flag('keep')) throw badParams({ keep: "conflicts with parameter 'force'" });
  if (call.flag('force')) return guest && job && dropJob(guest, job);
  if (!guest || !job) throw new ApiError(`no such job '${call.text('id')}'`);
  job.remove_job = call.flag('keep') ? 'local' : 'full';
  void removeJobLater(call.cluster, guest, job);
}
