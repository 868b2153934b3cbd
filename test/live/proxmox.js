// What the test reads and does on Proxmox by itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { callProxmox } from './https.js';

const CONTENTS = ['images', 'iso', 'import'];

export const pathOf = ({ host, vmid }) => `/nodes/${host}/qemu/${vmid}`;
export const storageOf = (volid) => volid.split(':')[0];
const taskPathOf = (upid) => `/nodes/${upid.split(':')[1]}/tasks/${encodeURIComponent(upid)}`;

export function createProxmox(access, until) {
  /** A busy proxy drops a request now and then, which is no fault of Slipway's. */
  async function get(path, params, tries = 3) {
    try {
      return await callProxmox(access, 'GET', path, params);
    } catch (error) {
      const passing = error.status > 500 || error.code === 'ECONNRESET';
      if (!passing || tries === 1) throw error;
      await sleep(1000);
      return get(path, params, tries - 1);
    }
  }

  const taskEnd = (upid) => until(`the task ${upid}`, async () => (await get(`${taskPathOf(upid)}/status`)).exitstatus);

  /** Sends a write, and follows its task to the end. */
  async function write(method, path, params) {
    const upid = await callProxmox(access, method, path, params);
    const exit = upid ? await taskEnd(upid) : 'OK';
    if (!/^(OK|WARNINGS)/.test(exit)) throw new Error(`${method} ${path}: ${exit}`);
  }

  async function hosts() {
    const online = (await get('/nodes')).filter(({ status }) => status === 'online');
    return online.map(({ node }) => node).sort();
  }

  async function fromEachHost(path, params) {
    const read = async (host) => (await get(`/nodes/${host}/${path}`, params)).map((item) => ({ ...item, host }));
    return (await Promise.all((await hosts()).map(read))).flat();
  }

  /** A shared storage is listed for one host only. */
  async function storages() {
    const usable = (await fromEachHost('storage')).filter(
      ({ active, content }) => active && content.split(',').some((kind) => CONTENTS.includes(kind)),
    );
    return usable.filter((one) => !one.shared || one === usable.find(({ storage }) => storage === one.storage));
  }

  async function volumes(contents = CONTENTS, filter = {}) {
    const found = [];
    for (const { host, storage, shared, content: kinds } of await storages()) {
      for (const content of contents.filter((kind) => kinds.split(',').includes(kind))) {
        const listed = await get(`/nodes/${host}/storage/${storage}/content`, { content, ...filter });
        const label = (volid) => (shared ? volid : `${volid} on ${host}`);
        found.push(...listed.map(({ volid, vmid }) => ({ host, shared, volid, vmid, label: label(volid) })));
      }
    }
    return found;
  }

  /** Asks each host, because the names and states in `/cluster/resources` lag. */
  async function vms() {
    return (await fromEachHost('qemu')).map((vm) => ({ ...vm, vmid: Number(vm.vmid), label: `VM ${vm.vmid}` }));
  }

  /** The newest first. With no `vmid`, those of the whole host. */
  async function tasksOf({ host, vmid }, typefilter) {
    const tasks = await get(`/nodes/${host}/tasks`, { source: 'all', typefilter, ...(vmid && { vmid }) });
    return tasks.sort((a, b) => b.starttime - a.starttime);
  }

  return {
    ...{ get, write, taskEnd, hosts, storages, volumes, vms, tasksOf },
    /** VMs and containers. Unlike the rest of that list, which ones exist is never stale. */
    guests: () => get('/cluster/resources', { type: 'vm' }),
    config: (vm) => get(`${pathOf(vm)}/config`),
    stop: (vm) => write('POST', `${pathOf(vm)}/status/stop`),
    destroy: (vm) => write('DELETE', pathOf(vm)),
    deleteVolume: ({ host, volid }) => write('DELETE', `/nodes/${host}/storage/${storageOf(volid)}/content/${volid}`),
    runningTasks: () => fromEachHost('tasks', { source: 'active', userfilter: access.tokenId, limit: 500 }),
    taskLog: async (upid) => (await get(`${taskPathOf(upid)}/log`)).map(({ t }) => t).join('\n'),
  };
}
