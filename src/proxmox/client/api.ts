import { setTimeout as delay } from 'node:timers/promises';
import { z } from 'zod';
import { ReasonError } from '../../core/reasons.ts';
import type { Params } from './encoding.ts';
import { hasCode, hasReason, ignoring } from './errors.ts';
import * as reply from './replies.ts';
import { STORAGE, VM, vmParams, type VmAddress } from './routes.ts';
import { Tasks } from './tasks.ts';
import { ANY_HOST, type Transport } from './transport.ts';
import { ProxmoxWrites } from './writes.ts';

const ROOT_CA = 'pve-root-ca.pem';

/** Long enough for the machines of one batch to share a list. */
const STORAGES_MAX_AGE_MS = 5_000;
const IDENTITY_MAX_AGE_MS = 5_000;
/** A long list is costly on both sides, so more machines share it: one of 5,000 guests is read once a second. */
const REST_MS_PER_GUEST = 0.2;

/** The reads that Slipway makes. Writes are behind `until`, so that none goes out without a time limit. */
export class ProxmoxApi {
  readonly transport: Transport;
  readonly tasks: Tasks;
  /** The installation of Slipway on whose behalf it acts. Without one, a VM's owner is not checked. */
  installation: string | undefined;
  readonly #recent = new Map<string, { value: Promise<unknown>; expires: number }>();
  #nextGuests: Promise<reply.GuestEntry[]> | undefined;
  #nextGuestsAt = 0;

  constructor(transport: Transport) {
    this.transport = transport;
    this.tasks = new Tasks(transport);
  }

  until(notAfter: number): ProxmoxWrites {
    return new ProxmoxWrites(this, notAfter);
  }

  /** For what seldom changes, and many machines ask at once. A failure is not kept. */
  recently<T>(key: string, maxAgeMs: number, read: () => Promise<T>): Promise<T> {
    const known = this.#recent.get(key);
    if (known && known.expires > Date.now()) return known.value as Promise<T>;
    const value = read();
    this.#recent.set(key, { value, expires: Date.now() + maxAgeMs });
    value.catch(() => this.#recent.delete(key));
    return value;
  }

  async version(): Promise<string> {
    return (await this.#get('/version', {}, reply.version)).version;
  }

  /** A host that stands alone has no quorum to lose. */
  async quorate(): Promise<boolean> {
    return (await this.clusterStatus()).find(({ type }) => type === 'cluster')?.quorate ?? true;
  }

  /** It takes Sys.Audit on /. */
  clusterStatus(): Promise<z.infer<typeof reply.clusterStatus>[]> {
    return this.#get('/cluster/status', {}, z.array(reply.clusterStatus));
  }

  datacenterOptions(): Promise<reply.DatacenterOptions> {
    return this.#get('/cluster/options', {}, reply.datacenterOptions);
  }

  async hasPool(poolid: string): Promise<boolean> {
    return (await this.#get('/pools', { poolid }, reply.nothing).catch(ignoring('NoSuchPool'))) !== undefined;
  }

  /** Undefined if there is no such SDN vnet. A token that may not read it is told the zone in the refusal. */
  async zoneOf(vnet: string): Promise<string | undefined> {
    try {
      return (await this.#get('/cluster/sdn/vnets/{vnet}', { vnet }, reply.vnet)).zone;
    } catch (error) {
      if (!hasReason(error, 'PermissionDenied', 'ProxmoxRefused')) throw error;
      return /\(\/sdn\/zones\/([^/]+)\//.exec(error.message)?.[1];
    }
  }

  async privileges(path: string): Promise<string[]> {
    return Object.keys((await this.#get('/access/permissions', { path }, reply.permissions))[path] ?? {});
  }

  /** By path: the top ones, and those that an ACL or a resource pool names. */
  async allPrivileges(): Promise<Record<string, string[]>> {
    const paths = Object.entries(await this.#get('/access/permissions', {}, reply.permissions));
    return Object.fromEntries(paths.map(([path, privileges]) => [path, Object.keys(privileges)]));
  }

  nodes(): Promise<reply.NodeEntry[]> {
    return this.transport.nodes();
  }

  async onlineHosts(): Promise<string[]> {
    return (await this.nodes()).filter(({ status }) => status === 'online').map(({ node }) => node);
  }

  /** Their `status` stays `online`. It takes no privilege. */
  async hostsInMaintenance(): Promise<string[]> {
    const hosts = await this.#get('/cluster/resources', { type: 'node' }, z.array(reply.hostResource));
    return hosts.filter(({ hastate }) => hastate === 'maintenance').map(({ node }) => node);
  }

  /** Each host's storages, as last sampled. */
  storageSamples(): Promise<reply.StorageSample[]> {
    return this.#get('/cluster/resources', { type: 'storage' }, z.array(reply.storageSample));
  }

  async cpuModel(node: string): Promise<string | undefined> {
    return (await this.#get('/nodes/{node}/status', { node }, reply.nodeStatus)).cpuinfo.model;
  }

  async hasKvm(node: string): Promise<boolean> {
    return (await this.#get('/nodes/{node}/status', { node }, reply.nodeStatus)).cpuinfo.hvm;
  }

  /** The names and addresses that the host's certificates are for. */
  async certifiedNames(node: string): Promise<string[]> {
    return (await this.#certificates(node)).flatMap(({ san }) => san);
  }

  /** The cluster's root authority, as PEM. */
  async rootCertificate(): Promise<string | undefined> {
    return (await this.#certificates(ANY_HOST)).find(({ filename }) => filename === ROOT_CA)?.pem;
  }

  /** The fingerprint of the cluster's root authority, which outlasts every host and certificate. Any token may read it. */
  clusterId({ fresh = false } = {}): Promise<string> {
    if (fresh) this.#recent.delete('clusterId');
    return this.recently('clusterId', IDENTITY_MAX_AGE_MS, async () => {
      const root = (await this.#certificates(ANY_HOST)).find(({ filename }) => filename === ROOT_CA);
      if (root?.fingerprint) return root.fingerprint;
      const cure = 'Run `pvecm updatecerts` on the host.';
      throw new ReasonError('ProxmoxRefused', `Proxmox shows no pve-root-ca.pem to tell the cluster by. ${cure}`);
    });
  }

  /** Hosts, tags and locks are live; names, sizes and states are some seconds old. Omits what we may not see. */
  guests(): Promise<reply.GuestEntry[]> {
    return this.#get('/cluster/resources', { type: 'vm' }, z.array(reply.guest));
  }

  /** A list that is read after this call. All who ask while an earlier one is under way share it. */
  freshGuests(): Promise<reply.GuestEntry[]> {
    const read = async (): Promise<reply.GuestEntry[]> => {
      if (this.#nextGuestsAt > Date.now()) await delay(this.#nextGuestsAt - Date.now());
      this.#nextGuests = undefined;
      const guests = await this.guests();
      this.#nextGuestsAt = Date.now() + guests.length * REST_MS_PER_GUEST;
      return guests;
    };
    return (this.#nextGuests ??= this.transport.lane('guests', 1)(read));
  }

  /** With live names. It takes one of the daemon's workers, as a write does. */
  vmsOn(node: string, options: { full?: true } = {}): Promise<reply.HostGuestEntry[]> {
    return this.#get('/nodes/{node}/qemu', { node, ...options }, z.array(reply.hostGuest));
  }

  /** The lowest free VMID of the datacenter's range; or that range, if it is full. */
  async nextId(): Promise<number | { lower: number; upper: number }> {
    try {
      return await this.#get('/cluster/nextid', {}, reply.vmid);
    } catch (error) {
      const [, lower, upper] = (hasCode(error, 'VmidRangeFull') && /\[(\d+), (\d+)\]/.exec(error.text)) || [];
      if (!upper) throw error;
      return { lower: Number(lower), upper: Number(upper) };
    }
  }

  /** The one test of existence that sees every guest, whatever our privileges. */
  async isFree(vmid: number): Promise<boolean> {
    return (await this.#get('/cluster/nextid', { vmid }, reply.vmid).catch(ignoring('VmidInUse'))) !== undefined;
  }

  /** Proxmox wakes each storage that it lists. With `content`, it lists only those that take one, and are enabled. */
  storages(node: string, content?: string[]): Promise<reply.StorageEntry[]> {
    return this.#get('/nodes/{node}/storage', { node, content: content?.join(',') }, z.array(reply.storage));
  }

  /** Those that the token may see, even if they are disabled. It wakes none. */
  storageDefinitions(): Promise<Pick<reply.StorageEntry, 'storage' | 'content'>[]> {
    return this.#get('/storage', {}, z.array(reply.storage.pick({ storage: true, content: true })));
  }

  /** Undefined if it takes no disks there. */
  async diskStorage(node: string, name: string): Promise<reply.StorageEntry | undefined> {
    const storages = await this.recently(`images/${node}`, STORAGES_MAX_AGE_MS, () => this.storages(node, ['images']));
    return storages.find(({ storage }) => storage === name);
  }

  /** Proxmox answers this whatever our rights on the storage, which end with its definition. */
  async isStorageDefined(node: string, storage: string): Promise<boolean> {
    const listing = this.#get('/nodes/{node}/storage', { node, storage }, reply.nothing);
    return (await listing.catch(ignoring('NoSuchStorage'))) !== undefined;
  }

  volumes(node: string, storage: string, filter: { content?: string; vmid?: number }): Promise<reply.Volume[]> {
    return this.#get(`${STORAGE}/content`, { node, storage, ...filter }, z.array(reply.volume));
  }

  /** The host asks the URL's server, and fails unless that answers 200. */
  urlMetadata(node: string, url: string): Promise<z.infer<typeof reply.urlMetadata>> {
    return this.#get('/nodes/{node}/query-url-metadata', { node, url }, reply.urlMetadata);
  }

  /** SDN vnets included. It omits those on which the token has no rights. */
  async bridges(node: string): Promise<string[]> {
    return (await this.interfaces(node, 'any_bridge')).map(({ iface }) => iface);
  }

  interfaces(node: string, type?: string): Promise<reply.NetworkInterface[]> {
    return this.#get('/nodes/{node}/network', { node, type }, z.array(reply.networkInterface));
  }

  pciMappings(): Promise<{ id: string; map: string[] }[]> {
    return this.#get('/cluster/mapping/pci', {}, z.array(reply.pciMapping));
  }

  /** Pending changes show as if they were applied, unless `current` is set. */
  config(vm: VmAddress, options: { current?: true; snapshot?: string } = {}): Promise<reply.VmConfig> {
    return this.#get(`${VM}/config`, { ...vmParams(vm), ...options }, reply.vmConfig);
  }

  /** Their names. */
  async snapshots(vm: VmAddress): Promise<string[]> {
    const listed = await this.#get(`${VM}/snapshot`, vmParams(vm), z.array(z.object({ name: z.coerce.string() })));
    return listed.map(({ name }) => name).filter((name) => name !== 'current');
  }

  status(vm: VmAddress): Promise<reply.VmStatus> {
    return this.#get(`${VM}/status/current`, vmParams(vm), reply.vmStatus);
  }

  /** What Proxmox knows against a migration before it tries one. It takes VM.Migrate, and fails on a locked VM. */
  migrationCheck(vm: VmAddress): Promise<reply.MigrationCheck> {
    return this.#get(`${VM}/migrate`, vmParams(vm), reply.migrationCheck);
  }

  /** Those of the guests that we may see. */
  replicationJobs(): Promise<reply.ReplicationJob[]> {
    return this.#get('/cluster/replication', {}, z.array(reply.replicationJob));
  }

  /** It takes Sys.Audit on /, as HA's rules and groups do. */
  haResource(vmid: number): Promise<z.infer<typeof reply.haResource>> {
    return this.#get('/cluster/ha/resources/{sid}', { sid: `vm:${vmid}` }, reply.haResource);
  }

  /** Version 9 has these in place of groups. */
  haRules(): Promise<z.infer<typeof reply.haRule>[]> {
    return this.#get('/cluster/ha/rules', {}, z.array(reply.haRule));
  }

  haGroups(): Promise<z.infer<typeof reply.haGroup>[]> {
    return this.#get('/cluster/ha/groups', {}, z.array(reply.haGroup));
  }

  async guestInterfaces(vm: VmAddress): Promise<reply.GuestInterface[]> {
    return (await this.#get(`${VM}/agent/network-get-interfaces`, vmParams(vm), reply.guestInterfaces)).result;
  }

  async guestOs(vm: VmAddress): Promise<z.infer<typeof reply.guestOs>['result']> {
    return (await this.#get(`${VM}/agent/get-osinfo`, vmParams(vm), reply.guestOs)).result;
  }

  #certificates(node: string): Promise<z.infer<typeof reply.certificate>[]> {
    return this.#get('/nodes/{node}/certificates/info', { node }, z.array(reply.certificate));
  }

  #get<T>(route: string, params: Params, schema: z.ZodType<T>): Promise<T> {
    return this.transport.call({ method: 'GET', route, params }, schema);
  }
}
