import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { Params } from './encoding.ts';
import type { Method } from './endpoints.ts';
import { ignoring } from './errors.ts';
import * as reply from './replies.ts';
import { Tasks } from './tasks.ts';
import type { Call, Transport } from './transport.ts';
import { parseUpid } from './upid.ts';

export interface VmAddress {
  host: string;
  vmid: number;
}

const VM = '/nodes/{node}/qemu/{vmid}';
const STORAGE = '/nodes/{node}/storage/{storage}';
const vmParams = ({ host, vmid }: VmAddress): Params => ({ node: host, vmid });

/** The reads that Slipway makes. Writes are behind `until`, so that none goes out without a time limit. */
export class ProxmoxApi {
  readonly transport: Transport;
  readonly tasks: Tasks;

  constructor(transport: Transport) {
    this.transport = transport;
    this.tasks = new Tasks(transport);
  }

  until(notAfter: number): ProxmoxWrites {
    return new ProxmoxWrites(this, notAfter);
  }

  async version(): Promise<string> {
    return (await this.#get('/version', {}, reply.version)).version;
  }

  /** A host that stands alone has no quorum to lose. */
  async quorate(): Promise<boolean> {
    const entries = await this.#get('/cluster/status', {}, z.array(reply.clusterStatus));
    return entries.find(({ type }) => type === 'cluster')?.quorate ?? true;
  }

  async privileges(path: string): Promise<string[]> {
    return Object.keys((await this.#get('/access/permissions', { path }, reply.permissions))[path] ?? {});
  }

  async nodes(): Promise<reply.NodeEntry[]> {
    return (await this.#get('/nodes', {}, z.array(reply.node))).sort((a, b) => (a.node < b.node ? -1 : 1));
  }

  /** Hosts, tags and locks are live; names, sizes and states are some seconds old. Omits what we may not see. */
  guests(): Promise<reply.GuestEntry[]> {
    return this.#get('/cluster/resources', { type: 'vm' }, z.array(reply.guest));
  }

  vmsOn(node: string): Promise<reply.HostGuestEntry[]> {
    return this.#get('/nodes/{node}/qemu', { node }, z.array(reply.hostGuest));
  }

  nextId(): Promise<number> {
    return this.#get('/cluster/nextid', {}, reply.vmid);
  }

  /** The one test of existence that sees every guest, whatever our privileges. */
  async isFree(vmid: number): Promise<boolean> {
    return (await this.#get('/cluster/nextid', { vmid }, reply.vmid).catch(ignoring('VmidInUse'))) !== undefined;
  }

  storages(node: string): Promise<reply.StorageEntry[]> {
    return this.#get('/nodes/{node}/storage', { node }, z.array(reply.storage));
  }

  volumes(node: string, storage: string, filter: { content?: string; vmid?: number }): Promise<reply.Volume[]> {
    return this.#get(`${STORAGE}/content`, { node, storage, ...filter }, z.array(reply.volume));
  }

  /** SDN vnets included. */
  async bridges(node: string): Promise<string[]> {
    const found = await this.#get('/nodes/{node}/network', { node, type: 'any_bridge' }, z.array(reply.bridge));
    return found.map(({ iface }) => iface);
  }

  async vnets(node: string): Promise<string[]> {
    const found = await this.#get('/nodes/{node}/network', { node, type: 'any_bridge' }, z.array(reply.bridge));
    return found.filter(({ type }) => type === 'vnet').map(({ iface }) => iface);
  }

  pciMappings(): Promise<{ id: string; map: string[] }[]> {
    return this.#get('/cluster/mapping/pci', {}, z.array(reply.pciMapping));
  }

  config(vm: VmAddress): Promise<reply.VmConfig> {
    return this.#get(`${VM}/config`, vmParams(vm), reply.vmConfig);
  }

  status(vm: VmAddress): Promise<reply.VmStatus> {
    return this.#get(`${VM}/status/current`, vmParams(vm), reply.vmStatus);
  }

  async guestInterfaces(vm: VmAddress): Promise<reply.GuestInterface[]> {
    return (await this.#get(`${VM}/agent/network-get-interfaces`, vmParams(vm), reply.guestInterfaces)).result;
  }

  #get<T>(route: string, params: Params, schema: z.ZodType<T>): Promise<T> {
    return this.transport.call({ method: 'GET', route, params }, schema);
  }
}

/** Each write returns once its task has ended well, with the task's warnings. */
export class ProxmoxWrites {
  readonly #api: ProxmoxApi;
  readonly #notAfter: number;

  constructor(api: ProxmoxApi, notAfter: number) {
    this.#api = api;
    this.#notAfter = notAfter;
  }

  download(node: string, storage: string, params: Params): Promise<string[]> {
    return this.#task('POST', `${STORAGE}/download-url`, { node, storage, content: 'import', ...params });
  }

  uploadIso(node: string, storage: string, file: { name: string; bytes: Uint8Array }): Promise<string[]> {
    const checksum = createHash('sha256').update(file.bytes).digest('hex');
    const params = { node, storage, content: 'iso', 'checksum-algorithm': 'sha256', checksum };
    return this.#task('POST', `${STORAGE}/upload`, params, file);
  }

  deleteVolume(node: string, volid: string): Promise<string[]> {
    return this.#task('DELETE', `${STORAGE}/content/{volume}`, { node, storage: volid.split(':')[0], volume: volid });
  }

  create(vm: VmAddress, config: Params): Promise<string[]> {
    return this.#task('POST', '/nodes/{node}/qemu', { ...config, ...vmParams(vm) });
  }

  clone(source: VmAddress, params: Params): Promise<string[]> {
    return this.#task('POST', `${VM}/clone`, { ...params, ...vmParams(source) });
  }

  /** For changes that need no task. */
  async setConfig(vm: VmAddress, changes: Params): Promise<void> {
    await this.#send({ method: 'PUT', route: `${VM}/config`, params: { ...changes, ...vmParams(vm) } }, reply.nothing);
  }

  /** For changes that allocate or free disks. */
  setConfigByTask(vm: VmAddress, changes: Params): Promise<string[]> {
    return this.#task('POST', `${VM}/config`, { ...changes, ...vmParams(vm) });
  }

  resize(vm: VmAddress, params: { disk: string; size: string; digest?: string }): Promise<string[]> {
    return this.#task('PUT', `${VM}/resize`, { ...params, ...vmParams(vm) });
  }

  makeTemplate(vm: VmAddress): Promise<string[]> {
    return this.#task('POST', `${VM}/template`, vmParams(vm));
  }

  start(vm: VmAddress): Promise<string[]> {
    return this.#task('POST', `${VM}/status/start`, vmParams(vm));
  }

  stop(vm: VmAddress): Promise<string[]> {
    return this.#task('POST', `${VM}/status/stop`, vmParams(vm));
  }

  /** `purge` also takes the VM out of HA, backup jobs and replication. */
  destroy(vm: VmAddress): Promise<string[]> {
    return this.#task('DELETE', VM, { ...vmParams(vm), purge: true });
  }

  async leaveHa(vmid: number): Promise<void> {
    const params = { sid: `vm:${vmid}` };
    await this.#send({ method: 'DELETE', route: '/cluster/ha/resources/{sid}', params }, reply.nothing);
  }

  async #task(method: Method, route: string, params: Params, file?: Call['file']): Promise<string[]> {
    return this.#api.tasks.follow(parseUpid(await this.#send({ method, route, params, file }, reply.upid)));
  }

  #send<T>(call: Call, schema: z.ZodType<T>): Promise<T> {
    return this.#api.transport.call({ ...call, notAfter: this.#notAfter }, schema);
  }
}
