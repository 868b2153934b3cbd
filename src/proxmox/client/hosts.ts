// The reads that a host's maintenance makes.
import { z } from 'zod';
import type { ProxmoxApi } from './api.ts';
import * as reply from './replies.ts';

const get = <T>({ transport }: ProxmoxApi, route: string, schema: z.ZodType<T>, node?: string): Promise<T> =>
  transport.call({ method: 'GET', route, params: node === undefined ? {} : { node } }, schema);

const member = z.object({ node: z.string(), quorum_votes: z.coerce.number().default(1) });

/** Empty for a host that stands alone. It takes Sys.Audit on /, as the next two do. */
export const corosyncMembers = (api: ProxmoxApi): Promise<z.infer<typeof member>[]> =>
  get(api, '/cluster/config/nodes', z.array(member));

const qdevice = z.object({ State: z.string(), Algorithm: z.string() }).partial();

/** Empty if there is none. */
export const qdeviceOf = (api: ProxmoxApi): Promise<z.infer<typeof qdevice>> =>
  get(api, '/cluster/config/qdevice', qdevice);

const cephCheck = z.object({ muted: z.boolean().optional(), summary: z.object({ message: z.string() }) });
const cephStatus = z.object({ health: z.object({ checks: z.record(z.string(), cephCheck) }) });

export const cephStatusOn = (api: ProxmoxApi, node: string): Promise<z.infer<typeof cephStatus>> =>
  get(api, '/nodes/{node}/ceph/status', cephStatus, node);

/** In seconds, and live. */
export const uptimeOf = async (api: ProxmoxApi, node: string): Promise<number> =>
  (await get(api, '/nodes/{node}/status', z.object({ uptime: z.coerce.number() }), node)).uptime;

export const containersOn = (api: ProxmoxApi, node: string): Promise<reply.HostGuestEntry[]> =>
  get(api, '/nodes/{node}/lxc', z.array(reply.hostGuest), node);
