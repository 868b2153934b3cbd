import { createHash } from 'node:crypto';
import { typicalImage } from '../cluster/disks.ts';
import { describeName, type Store, type Volume } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
import { epochSeconds } from '../cluster/time.ts';
import { ApiError, badParams, denied, TransportError } from '../errors.ts';
import { GiB } from '../schema/formats.ts';
import { flag, matching, oneOf, required, text, upTo, type Params } from '../schema/params.ts';
import { route, STORAGE, type Call, type Permission } from './route.ts';

const fileParams: Params = {
  content: required(oneOf('iso vztmpl import')),
  filename: required(upTo(255)),
  checksum: { ...text, requires: 'checksum-algorithm' },
  'checksum-algorithm': { ...oneOf('md5 sha1 sha224 sha256 sha384 sha512'), requires: 'checksum' },
};
const urlParams: Params = { url: required(matching(/https?:\/\/.*/)), 'verify-certificates': flag };
const downloadParams = { ...fileParams, ...urlParams, compression: text };

const mayFetch: Permission = (caller, { node }) => {
  const asBefore82 = caller.can('/', 'Sys.Audit') && caller.can('/', 'Sys.Modify');
  if (!asBefore82 && !caller.can(`/nodes/${node}`, 'Sys.AccessNetwork')) throw denied();
};

const mayDownload: Permission = (caller, params, cluster) => {
  caller.require(`/storage/${params.storage}`, 'Datastore.AllocateTemplate');
  mayFetch(caller, params, cluster);
};

/** The HTTP layer checks this before it reads the body, so the refusal is held back and empty, like a 401. */
const mayUpload: Permission = (caller, { storage }) => {
  if (caller.can(`/storage/${storage}`, 'Datastore.AllocateTemplate')) return;
  throw new TransportError(denied(`/storage/${storage}, Datastore.AllocateTemplate`).message, 403);
};

export const transferRoutes = [
  route(`POST ${STORAGE}/download-url`, { params: downloadParams, permission: mayDownload }, startDownload),
  route(`POST ${STORAGE}/upload`, { params: fileParams, permission: mayUpload, isUpload: true }, startUpload),
  route('GET /nodes/{node}/query-url-metadata', { params: urlParams, permission: mayFetch }, (call) => {
    const url = call.text('url');
    const status = call.cluster.urls.get(url)?.httpError;
    if (status) throw new ApiError(`invalid server response: '${status}'`);
    return { filename: url.replace(/.*\//, ''), size: typicalImage.size, mimetype: 'application/octet-stream' };
  }),
];

const fileNameOf = (call: Call): string =>
  call
    .text('filename')
    .replace(/.*[/\\]/s, '')
    .replace(/[^\w.-]/g, '_');

function newFile(call: Call, store: Store, size: number): Volume {
  const content = call.text('content');
  const volid = `${store.name}:${content}/${fileNameOf(call)}`;
  const described = describeName(volid);
  if (!described) {
    throw badParams({
      filename: content === 'import' ? 'invalid filename or wrong extension' : 'wrong file extension',
    });
  }
  return { ...described, volid, size, written: size, ctime: epochSeconds() };
}

/** A file whose bytes are not simulated has the checksum that it is asked for, unless it was given one. */
function verify({ params }: Call, file: Pick<Volume, 'data' | 'checksum'>, suffix = ''): void {
  const { checksum: expected, 'checksum-algorithm': algorithm } = params;
  if (!expected || !algorithm) return;
  const found = file.data ? createHash(algorithm).update(file.data).digest('hex') : (file.checksum ?? expected);
  if (found.toLowerCase() === expected.toLowerCase()) return;
  throw new ApiError(`checksum mismatch: got '${found}' != expect '${expected}'${suffix}`);
}

function startDownload(call: Call): string {
  const store = call.cluster.store(call.node, call.text('storage'));
  const content = call.text('content');
  if (!store.holdsFiles) {
    throw new ApiError(`can't upload to storage type '${store.config.type}', not a file based storage!`);
  }
  if (!store.accepts(content)) {
    throw new ApiError(`storage '${store.name}' is not configured for content-type '${content}'`);
  }
  const file = newFile(call, store, typicalImage.size);
  return call.spawn('download', fileNameOf(call), async (task) => {
    if (call.params.compression && content !== 'iso') throw new ApiError(`decompression not supported for ${content}`);
    const existing = store.find(file.volid);
    if (!existing) return download(call, task, store, file);
    if (!call.params.checksum) throw new ApiError(`refusing to override existing file '${store.path(file.volid)}'`);
    verify(call, existing, ', aborting');
    task.print('calculating checksum of existing file...OK, got correct file already, no need to download');
  }).upid;
}

async function download(call: Call, task: Task, store: Store, file: Volume): Promise<void> {
  const url = call.text('url');
  const remote = call.cluster.urls.get(url) ?? {};
  task.print(`downloading ${url} to ${store.path(file.volid)}`);
  if (remote.httpError) {
    task.print(`ERROR ${remote.httpError}`);
    throw new ApiError('download failed: exit code 8');
  }
  await task.work(call.cluster.seconds.download);
  if (file.size > store.free) throw new ApiError('download failed: exit code 3');
  verify(call, remote);
  // Any bytes are a valid raw image.
  if (file.content === 'import' && file.format !== 'raw' && (remote.format ?? file.format) !== file.format) {
    throw new ApiError(`failed to verify file: Image is not in ${file.format} format`);
  }
  const virtualSize = remote.virtualSizeGiB ? Math.round(remote.virtualSizeGiB * GiB) : typicalImage.virtualSize;
  store.put({ ...file, url, virtualSize, checksum: remote.checksum ?? call.params.checksum });
  task.print(`download of '${url}' to '${store.path(file.volid)}' finished`);
}

/** Runs on the node that received the request, which copies the file to the node in the path. */
function startUpload(call: Call): string {
  const { cluster, file: data } = call;
  const node = call.params.node === 'localhost' ? call.node : call.text('node');
  const [storage, content] = [call.text('storage'), call.text('content')];
  if (!data) throw new ApiError('missing temporary file name');
  if (!cluster.hosts.get(node)?.online) {
    throw new ApiError(
      `can't activate storage '${storage}' on node '${node}': ssh: connect to host ${node} port 22: No route to host`,
    );
  }
  const store = cluster.store(node, storage);
  if (!store.holdsFiles) throw new ApiError(`can't upload to storage type '${store.config.type}'`);
  if (!store.accepts(content)) throw new ApiError(`storage '${storage}' does not support '${content}' content`);
  const file = { ...newFile(call, store, data.length), data };
  return call.spawn('imgcopy', '', async (task) => {
    verify(call, file);
    task.print(`target node: ${node}`);
    task.print(`target file: ${store.path(file.volid)}`);
    const copy = async (): Promise<void> => {
      const half = data.subarray(0, data.length >> 1);
      store.put({ ...file, data: half, size: half.length, written: half.length });
      await task.work(cluster.seconds.upload);
      if (file.size - half.length > store.free) throw new ApiError('No space left on device');
      store.put(file);
    };
    await task.attempt(
      copy,
      (cause) => `import failed: ${cause}`,
      () => store.remove(file.volid),
    );
    task.print('finished file import successfully');
  }).upid;
}
