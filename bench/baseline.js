// The baseline: one straight sequence per VM, so many at a time, with a poll each second and no durability.
// Usage: baseline.js create|delete SETTINGS_AS_JSON
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Agent, request } from 'undici';

const { urls, ca, tokenId, secret, image, hosts, count, firstVmid, width, download } = JSON.parse(process.argv[3]);
const dispatcher = new Agent({ connect: { ca }, keepAliveMaxTimeout: 3000 });
const TRIES = 3;

async function call(method, path, body, type = 'application/x-www-form-urlencoded') {
  const headers = { authorization: `PVEAPIToken=${tokenId}=${secret}`, ...(body && { 'content-type': type }) };
  const text = typeof body === 'object' ? String(new URLSearchParams(body)) : body;
  // Each host is asked directly, as Slipway does. Proxmox cuts off the uploads that one host relays in bulk.
  const url = urls[/^\/nodes\/(\w+)/.exec(path)?.[1] ?? 'pve1'];
  const reply = await request(url + path, { dispatcher, method, headers, body: text });
  const answer = await reply.body.text();
  if (reply.statusCode !== 200) throw new Error(`${method} ${path}: ${reply.statusCode} ${answer}`);
  return JSON.parse(answer).data;
}

async function follow(upid) {
  for (;;) {
    const { exitstatus } = await call('GET', `/nodes/${upid.split(':')[1]}/tasks/${encodeURIComponent(upid)}/status`);
    if (exitstatus === 'OK') return;
    if (exitstatus) throw new Error(exitstatus);
    await sleep(1000);
  }
}

async function task(...request) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await follow(await call(...request));
    } catch (error) {
      if (attempt === TRIES) throw error;
      await sleep(1000 * attempt);
    }
  }
}

function uploadSeed(node, name) {
  const part = (disposition, rest) => `--x\r\nContent-Disposition: form-data; ${disposition}\r\n${rest}\r\n`;
  const file = `Content-Type: application/octet-stream\r\n\r\n${'0'.repeat(60_000)}`;
  const body = `${part('name="content"', '\r\niso')}${part(`name="filename"; filename="${name}"`, file)}--x--\r\n`;
  return task('POST', `/nodes/${node}/storage/local/upload`, body, 'multipart/form-data; boundary=x');
}

async function create({ node, vmid, vm }) {
  await call('GET', `/cluster/nextid?vmid=${vmid}`);
  await task('POST', `/nodes/${node}/qemu`, {
    ...{ vmid, name: `m-${vmid}`, cores: 2, memory: 4096, net0: 'virtio,bridge=vmbr0' },
    scsi0: 'local-lvm:0,import-from=local:import/base.qcow2',
    ide2: `local:iso/seed-${vmid}.iso,media=cdrom`,
  });
  await task('PUT', `${vm}/resize`, { disk: 'scsi0', size: '20G' });
  await task('POST', `${vm}/status/start`);
  await call('GET', `${vm}/config`);
  await call('GET', `${vm}/status/current`);
}

async function destroy({ node, vmid, vm }) {
  await call('GET', `${vm}/status/current`);
  await task('POST', `${vm}/status/stop`);
  await task('DELETE', `${vm}?purge=1`);
  await task('DELETE', `/nodes/${node}/storage/local/content/${encodeURIComponent(`local:iso/seed-${vmid}.iso`)}`);
}

const limit = pLimit(width);
const machines = Array.from({ length: count }, (_, index) => {
  const [node, vmid] = [`pve${(index % hosts) + 1}`, firstVmid + index];
  return { node, vmid, vm: `/nodes/${node}/qemu/${vmid}` };
});

if (process.argv[2] === 'delete') {
  await limit.map(machines, destroy);
} else {
  // Images and seeds are resources of their own, which share the width. A VM starts once its two are there.
  const source = { url: image.url, checksum: image.checksum, 'checksum-algorithm': image.checksumType };
  const fetchImage = (node) =>
    task('POST', `/nodes/${node}/storage/local/download-url`, { content: 'import', filename: 'base.qcow2', ...source });
  const images = machines.slice(0, hosts).map(({ node }) => download && limit(fetchImage, node));
  await Promise.all(
    machines.map(async (machine, index) => {
      await Promise.all([images[index % hosts], limit(uploadSeed, machine.node, `seed-${machine.vmid}.iso`)]);
      await limit(create, machine);
    }),
  );
}
await dispatcher.close();
