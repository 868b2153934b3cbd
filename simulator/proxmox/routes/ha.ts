import { digestOf, type Guest } from '../cluster/guest.ts';
import { inErrorState, setHa } from '../cluster/ha.ts';
import type { HaRule, HaState } from '../config.ts';
import { ApiError, NoSuchRoute } from '../errors.ts';
import { configId } from '../schema/formats.ts';
import { each, flag, formatted, integer, oneOf, required, since9, text, upTo } from '../schema/params.ts';
import { needs, route, type Call } from './route.ts';

const RESOURCES = '/cluster/ha/resources';
const read = needs('/', 'Sys.Audit');
const write = needs('/', 'Sys.Console');
const sid = required(formatted(/((vm|ct):)?\d+/, () => 'value does not look like a valid HA resource ID'));
const type = oneOf('ct vm');
const settings = {
  sid,
  state: oneOf('started stopped enabled disabled ignored'),
  comment: upTo(4096),
  group: configId,
  failback: since9(flag),
  ...each('max_relocate max_restart', integer(0)),
};
const ruleFilters = { type: oneOf('node-affinity resource-affinity'), resource: text };

export const haRoutes = [
  route('GET /cluster/ha/rules', { permission: read, params: ruleFilters }, ({ cluster, params }) => {
    if (cluster.release < 9) throw new NoSuchRoute('GET', '/cluster/ha/rules');
    const named = Number(params.resource?.replace(/^\w+:/, ''));
    return cluster.config.haRules
      .filter(({ resources }) => !params.resource || resources.includes(named))
      .map(describeRule)
      .filter((rule) => (params.type ?? rule.type) === rule.type);
  }),
  route('GET /cluster/ha/groups', { permission: read }, ({ cluster }) => {
    if (cluster.release >= 9) throw new ApiError('cannot index groups: ha groups have been migrated to rules');
    return cluster.config.haGroups.map(({ restricted, nofailback, ...group }) => ({
      ...{ ...group, type: 'group' },
      ...{ restricted: Number(restricted), nofailback: Number(nofailback) },
    }));
  }),
  route(`GET ${RESOURCES}`, { permission: read, params: { type } }, ({ cluster, params }) =>
    [...cluster.guests.values()]
      .filter((guest) => guest.ha && (params.type ?? typeOf(guest)) === typeOf(guest))
      .map(describeResource),
  ),
  route(`GET ${RESOURCES}/{sid}`, { permission: read, params: { sid } }, (call) =>
    describeResource(resource(call, `no such resource '${sidOf(call)}'`)),
  ),
  route(`POST ${RESOURCES}`, { permission: write, params: { ...settings, type } }, (call) => {
    call.cluster.checkQuorum();
    const guest = guestOf(call);
    if (!guest) throw new ApiError(`unable to find configuration file for ${sidOf(call)}`);
    if (guest.ha) throw new ApiError(`create resource failed: resource ID '${sidOf(call)}' already defined`);
    configure(call, guest);
  }),
  route(`PUT ${RESOURCES}/{sid}`, { permission: write, params: settings }, (call) =>
    configure(call, resource(call, `update resource failed: no such resource '${sidOf(call)}'`)),
  ),
  route(`DELETE ${RESOURCES}/{sid}`, { permission: write, params: { sid, purge: since9(flag) } }, (call) => {
    const guest = resource(call, `cannot delete service '${sidOf(call)}', not HA managed!`);
    if (!call.cluster.quorate) throw new ApiError("delete resource failed: cfs-lock 'domain-ha' error: no quorum!");
    guest.ha = undefined;
  }),
];

const typeOf = (guest: Guest): string => (guest.type === 'lxc' ? 'ct' : 'vm');
const sidOf = (call: Call): string => call.text('sid').replace(/^(?=\d)/, 'vm:');
const guestOf = (call: Call): Guest | undefined => call.cluster.guests.get(Number(sidOf(call).slice(3)));

function resource(call: Call, otherwise: string): Guest {
  const guest = guestOf(call);
  if (!guest?.ha) throw new ApiError(otherwise);
  return guest;
}

const describeRule = ({ resources, strict, disable, ...rule }: HaRule): Record<string, unknown> => ({
  ...rule,
  type: rule.nodes ? 'node-affinity' : 'resource-affinity',
  resources: resources.map((vmid) => `vm:${vmid}`).join(','),
  strict: strict ? 1 : undefined,
  disable: disable ? 1 : undefined,
});

function describeResource(guest: Guest): object {
  const identity = { sid: `${typeOf(guest)}:${guest.vmid}`, type: typeOf(guest), digest: digestOf(guest) };
  return { ...guest.ha?.options, ...identity, state: guest.ha?.state };
}

function configure({ cluster, params }: Call, guest: Guest): void {
  const { sid, type, state = guest.ha?.state ?? 'started', ...options } = params;
  if (options.group && cluster.release >= 9) {
    throw new ApiError("invalid parameter 'group': ha groups have been migrated to rules");
  }
  if (options.group && !cluster.config.haGroups.some(({ group }) => group === options.group))
    throw new ApiError(`HA group '${options.group}' does not exist`);
  if (guest.ha?.failed && params.state !== 'disabled') throw new ApiError(inErrorState(guest));
  setHa(cluster, guest, (state === 'enabled' ? 'started' : state) as HaState);
  Object.assign(guest.ha?.options ?? {}, options);
}
