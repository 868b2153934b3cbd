// A SLIPWAY_HOME that a release wrote, with a record of what Proxmox held when its service stopped.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import { expect } from 'vitest';
import { createCli } from '../support/cli.ts';
import { eventually } from '../support/eventually.ts';
import { startSimulator } from '../support/simulator.ts';
import { Slipway } from './adapter.ts';
import { PORT, startFront } from './front.ts';
import { manifest, pathOf, recorded, simulatorConfig } from './releases.ts';

const PARTS = ['running', 'half-built', 'waiting'];

const writeManifests = (release: string, cli, { url, fingerprint }, { tokens: [{ id: tokenId, secret }] }) =>
  PARTS.map((part) => {
    const text = manifest(release, `home/${part}.yaml`, { url, fingerprint, tokenId, secret });
    return join(cli.folder, cli.write(`${part}.yaml`, text));
  });

/** Lays out both sides again. No service runs yet. */
export async function openHome(release: string) {
  const { endpoint, proxmox, machines } = recorded(release, 'home.json');
  const config = { ...simulatorConfig(release, 'home'), ...proxmox };
  const sim = await startSimulator(config);
  const front = await startFront(sim, endpoint);
  const cli = createCli();
  unpack(readFileSync(pathOf(release, 'home.files.br')), cli.home);
  return {
    ...{ sim, cli, machines },
    files: writeManifests(release, cli, front, config),
    async close() {
      await cli.dispose();
      await Promise.all([front.close(), sim.close()]);
    },
  };
}

/** Returns the record, and the home's files by their paths. */
export async function recordHome(release: string) {
  const config = simulatorConfig(release, 'home');
  const cli = createCli();
  const endpoint = { port: PORT, ...newCertificate(cli.folder) };
  const sim = await startSimulator(config);
  const front = await startFront(sim, endpoint);
  const slipway = new Slipway({ env: cli.env });
  try {
    const [running, halfBuilt, waiting] = writeManifests(release, cli, front, config);
    await slipway.apply({ files: [running], wait: 'address' });
    const creates = [/\/qemu$/, /\/clone$/].map((path) =>
      sim.inject({ match: { method: 'POST', path }, fault: { kind: 'taskHeld' } }),
    );
    await slipway.apply({ files: [halfBuilt], wait: 'none' });
    await eventually(() => creates.map(({ fired }) => fired)).toEqual([1, 1]);
    // Last, because its pauses grow as it waits, and the test has to sit one out.
    await slipway.apply({ files: [waiting], wait: 'none' });
    await eventually(() => slipway.get('machines')).toContainEqual(expect.objectContaining({ reason: 'NoHostFits' }));
    const items = await slipway.get('machines');
    expect(await cli.run(['down'])).toMatchObject({ code: 0 });
    // Proxmox ends its tasks, and nobody is there to hear of it.
    await Promise.all(creates.map((create) => create.release()));
    await sim.tasksDone();

    const machines = items.map(({ name, phase, reason, pool, vmid, providerID }) => {
      return { name, phase, reason, pool, vmid, providerID };
    });
    return { record: { endpoint, machines, proxmox: asConfig(sim.state()) }, files: filesOf(cli.home) };
  } finally {
    await slipway.close();
    await cli.dispose();
    await Promise.all([front.close(), sim.close()]);
  }
}

function newCertificate(folder: string) {
  const args = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 36500 -subj /CN=pve1';
  execFileSync('openssl', [...args.split(' '), '-keyout', 'key', '-out', 'cert'], { cwd: folder, stdio: 'pipe' });
  return Object.fromEntries(['cert', 'key'].map((name) => [name, readFileSync(join(folder, name), 'utf8')]));
}

/** Disks come with the guests that name them. A seed's bytes are left out, since no guest boots. */
const asConfig = ({ guests, volumes }) => ({
  guests: guests.map(({ vmid, node, status, config }) => ({ vmid, node, status, template: !!config.template, config })),
  volumes: volumes
    .filter(({ content }) => content !== 'images')
    .map(({ volid, node, content }) => ({ volid, node, ...(content === 'iso' && { data: 'a seed' }) })),
});

/** `temporal.json` is left out: it names a process of the computer that recorded. */
function filesOf(home: string) {
  const paths = readdirSync(home, { recursive: true }).filter((path) => statSync(join(home, path)).isFile());
  const kept = paths.filter((path) => path !== 'service/temporal.json').sort();
  return Object.fromEntries(kept.map((path) => [path, readFileSync(join(home, path))]));
}

/** One line of JSON with each file's size, then their bytes. */
export function pack(files) {
  const sizes = Object.entries(files).map(([path, bytes]) => [path, bytes.length]);
  const all = Buffer.concat([Buffer.from(`${JSON.stringify(sizes)}\n`), ...Object.values(files)]);
  return brotliCompressSync(all, { params: { [constants.BROTLI_PARAM_LGWIN]: 24 } });
}

function unpack(packed: Buffer, home: string) {
  const all = brotliDecompressSync(packed);
  let offset = all.indexOf('\n') + 1;
  for (const [path, size] of JSON.parse(String(all.subarray(0, offset)))) {
    mkdirSync(dirname(join(home, path)), { recursive: true, mode: 0o700 });
    writeFileSync(join(home, path), all.subarray(offset, (offset += size)), { mode: 0o600 });
  }
}
