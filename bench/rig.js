// A simulated cluster, and the built command line on an embedded service of its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { startProxmoxSimulator } from '../dist/sim/proxmox/index.js';

export const IMAGE = { url: 'https://images.example/noble.img', checksum: 'ab'.repeat(32), checksumType: 'sha256' };
export const PARALLEL = 4;

export const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

export function startCluster({ hosts, guests = 0, seconds }) {
  const nodes = Array.from({ length: hosts }, (_, index) => ({ name: `pve${index + 1}`, cpus: 256, memoryGiB: 2048 }));
  return startProxmoxSimulator({
    nodes,
    storages: [
      { name: 'local', type: 'dir', content: ['iso', 'import'], sizeGiB: 100 },
      { name: 'local-lvm', type: 'lvmthin', content: ['images'], sizeGiB: 50_000, parallel: PARALLEL },
    ],
    guests: Array.from({ length: guests }, (_, index) => ({
      vmid: 100 + index,
      name: `other-${index}`,
      node: nodes[index % hosts].name,
    })),
    seconds,
  });
}

/** The seconds that a Node program takes, from its start to its exit. */
export async function timed(args, env) {
  const started = performance.now();
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'pipe'] });
  let output = '';
  child.stderr.on('data', (data) => (output = (output + data).slice(-2000)));
  const [code] = await once(child, 'close');
  if (code !== 0) throw new Error(`${args.join(' ')} exited with ${code}:\n${output}`);
  return (performance.now() - started) / 1000;
}

const isPoll = ({ route, status }) => route.includes('/tasks') || (route.includes('/agent/') && status !== 200);

/** The result of `work`, in seconds, with the requests that it caused. */
export async function counted(simulator, work) {
  const from = simulator.requests.length;
  const seconds = await work();
  const requests = simulator.requests.slice(from);
  const polls = requests.filter(isPoll).length;
  return { seconds, polls, calls: requests.length - polls };
}

export function expectRunning(simulator, count) {
  const ours = simulator.state().guests.filter(({ config, status }) => /^m-/.test(config.name) && status === 'running');
  if (ours.length !== count) throw new Error(`${ours.length} machines are running, not ${count}.`);
}

/** Runs `work` with a cluster and a service that is up, and removes both afterwards. */
export async function withRig(cluster, work) {
  const simulator = await startCluster(cluster);
  const folder = mkdtempSync(join(tmpdir(), 'slipway-bench-'));
  const env = { SLIPWAY_HOME: join(folder, 'home'), SLIPWAY_PORT: '0', TEMPORAL_ADDRESS: '', TEMPORAL_PROFILE: '' };
  const slipway = (...args) => timed([inProject('dist/cli/main.js'), ...args], env);
  const file = (count, { image, from = 0 } = {}) => {
    const path = join(folder, 'machines.yaml');
    writeFileSync(path, manifestOf(simulator, from, count, { ...IMAGE, ...image }));
    return path;
  };
  try {
    await slipway('get', 'machines');
    const service = JSON.parse(readFileSync(join(env.SLIPWAY_HOME, 'service', 'state.json'), 'utf8'));
    const apply = (count, options) =>
      counted(simulator, () => slipway('apply', '--timeout=1h', '-f', file(count, options)));
    const remove = (count) => slipway('delete', '--yes', '-f', file(count));
    return await work({ simulator, service, slipway, apply, remove });
  } finally {
    await slipway('down');
    await simulator.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

function manifestOf({ url, fingerprint, tokenId, secret }, from, count, image) {
  const apiVersion = 'infrastructure.cluster.x-k8s.io/v1beta1';
  const serverRef = { endpoint: url, secretRef: { name: 'pve' }, tls: { fingerprints: [fingerprint] } };
  const stringData = { PROXMOX_TOKENID: tokenId, PROXMOX_SECRET: secret };
  const machines = Array.from({ length: count }, (_, index) => ({
    ...{ apiVersion, kind: 'ProxmoxMachine', metadata: { name: `m-${from + index}` } },
    spec: { image, hardware: { cpu: 2, memory: 4096, disk: '20G' } },
  }));
  return [
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'pve' }, stringData },
    { apiVersion, kind: 'ProxmoxCluster', metadata: { name: 'bench' }, spec: { serverRef } },
    ...machines,
  ]
    .map((object) => stringify(object))
    .join('---\n');
}
