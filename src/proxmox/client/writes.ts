import { createHash } from 'node:crypto';
import type { z } from 'zod';
import { storageOf } from '../../core/ids.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { Params, UploadedFile } from './encoding.ts';
import { ignoring } from './errors.ts';
import type { Method } from './http.ts';
import * as reply from './replies.ts';
import { STORAGE, VM, vmParams, type VmAddress } from './routes.ts';
import { parseUpid, type Tasks } from './tasks.ts';
import { ANY_HOST, type Call, type Transport } from './transport.ts';

interface DriveAddress {
  vm: VmAddress;
  config: reply.VmConfig;
  drive: string;
}

interface Reads {
  transport: Transport;
  tasks: Tasks;
  volumes(node: string, storage: string, filter: { content: string }): Promise<reply.Volume[]>;
}

/** Each write returns once its task has ended well, with the task's warnings. */
export class ProxmoxWrites {
  readonly #api: Reads;
  readonly #notAfter: number;

  constructor(api: Reads, notAfter: number) {
    this.#api = api;
    this.#notAfter = notAfter;
  }

  download(node: string, storage: string, params: Params): Promise<string[]> {
    return this.#task('POST', `${STORAGE}/download-url`, { node, storage, content: 'import', ...params });
  }

  /** A shared storage is written by whichever host receives the file, which spares that host the relay. */
  async uploadIso(
    { host, storage, shared }: { host: string; storage: string; shared: boolean },
    file: { name: string; bytes: Uint8Array },
  ): Promise<string[]> {
    const { name, bytes } = file;
    const sha256 = createHash('sha256').update(bytes).digest('hex');
    const upload = (node: string): Promise<string[]> =>
      this.#upload({ node, storage, content: 'iso' }, { name, size: bytes.length, sha256, read: () => [bytes] });
    if (await this.#api.transport.reachesDirectly(host)) return upload(host);
    const written = shared && (await upload(ANY_HOST).catch(ignoring('StorageOffline')));
    if (written) return written;
    const warnings = await upload(host);
    // The relay copies to the storage's folder, and reports success, even if nothing is mounted there.
    const listed = await this.#api.volumes(host, storage, { content: 'iso' });
    if (listed.some(({ volid }) => volid.endsWith(`/${file.name}`))) return warnings;
    throw new ReasonError(
      'TransferFailed',
      `${file.name} did not arrive. Check that ${storage} is mounted on ${host}.`,
    );
  }

  uploadImport({ host, storage }: { host: string; storage: string }, file: UploadedFile): Promise<string[]> {
    return this.#upload({ node: host, storage, content: 'import' }, file);
  }

  deleteVolume(node: string, volid: string): Promise<string[]> {
    return this.#task('DELETE', `${STORAGE}/content/{volume}`, { node, storage: storageOf(volid), volume: volid });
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

  moveDisk(
    vm: VmAddress,
    params: { disk: string; storage: string; format?: string; digest?: string },
  ): Promise<string[]> {
    return this.#task('POST', `${VM}/move_disk`, { ...params, delete: true, ...vmParams(vm) });
  }

  /** Renames a disk for another VM of the same host. Neither config may have changed since it was read. */
  handOverDisk(from: DriveAddress, to: DriveAddress): Promise<string[]> {
    const source = { disk: from.drive, digest: from.config.digest, ...vmParams(from.vm) };
    const target = { 'target-vmid': to.vm.vmid, 'target-disk': to.drive, 'target-digest': to.config.digest };
    return this.#task('POST', `${VM}/move_disk`, { ...source, ...target });
  }

  /** With `disk`, it converts that disk of a VM that is flagged as a template already. */
  makeTemplate(vm: VmAddress, disk?: string): Promise<string[]> {
    return this.#task('POST', `${VM}/template`, { ...vmParams(vm), disk });
  }

  start(vm: VmAddress): Promise<string[]> {
    return this.#task('POST', `${VM}/status/start`, vmParams(vm));
  }

  stop(vm: VmAddress): Promise<string[]> {
    return this.#task('POST', `${VM}/status/stop`, vmParams(vm));
  }

  shutDown(vm: VmAddress, params: { timeout: number; forceStop?: boolean }): Promise<string[]> {
    return this.#task('POST', `${VM}/status/shutdown`, { ...params, ...vmParams(vm) });
  }

  /** Live if the VM runs, and with its local disks. */
  migrate(vm: VmAddress, params: { target: string; targetstorage?: string }): Promise<string[]> {
    return this.#task('POST', `${VM}/migrate`, { online: true, 'with-local-disks': true, ...params, ...vmParams(vm) });
  }

  /** `purge` also takes the VM out of HA, backup jobs and replication. */
  destroy(vm: VmAddress): Promise<string[]> {
    return this.#task('DELETE', VM, { ...vmParams(vm), purge: true });
  }

  /** It has no task, and checks neither the quorum nor the guests. The host goes down two seconds after its answer. */
  async reboot(node: string): Promise<void> {
    await this.#send(
      { method: 'POST', route: '/nodes/{node}/status', params: { node, command: 'reboot' } },
      reply.nothing,
    );
  }

  async joinHa(vmid: number, state: 'started' | 'stopped'): Promise<void> {
    const params = { sid: `vm:${vmid}`, state };
    await this.#send({ method: 'POST', route: '/cluster/ha/resources', params }, reply.nothing);
  }

  async disableHa(vmid: number): Promise<void> {
    const params = { sid: `vm:${vmid}`, state: 'disabled' };
    await this.#send({ method: 'PUT', route: '/cluster/ha/resources/{sid}', params }, reply.nothing);
  }

  /** It only marks the job, which the VM's host then removes with its replicas. */
  async removeReplicationJob(id: string): Promise<void> {
    await this.#send({ method: 'DELETE', route: '/cluster/replication/{id}', params: { id } }, reply.nothing);
  }

  async leaveHa(vmid: number): Promise<void> {
    const params = { sid: `vm:${vmid}` };
    await this.#send({ method: 'DELETE', route: '/cluster/ha/resources/{sid}', params }, reply.nothing);
  }

  #upload(params: Params, file: UploadedFile): Promise<string[]> {
    const checksum = { 'checksum-algorithm': 'sha256', checksum: file.sha256 };
    return this.#task('POST', `${STORAGE}/upload`, { ...params, ...checksum }, file);
  }

  async #task(method: Method, route: string, params: Params, file?: Call['file']): Promise<string[]> {
    return this.#api.tasks.follow(parseUpid(await this.#send({ method, route, params, file }, reply.upid)));
  }

  #send<T>(call: Call, schema: z.ZodType<T>): Promise<T> {
    return this.#api.transport.call({ ...call, notAfter: this.#notAfter }, schema);
  }
}
