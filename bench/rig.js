// A simulated cluster, and the built command line on an embedded service of its own.
import { exec, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { stringify } from 'yaml';
import { startProxmoxSimulator } from '../dist/cli/simulator.js';
import { connectionTo } from './manifests.js';

export const PARALLEL = 4;

/** With these task times, only Slipway's own time shows. */
export const INSTANT = Object.fromEntries(
  ['download', 'import', 'clone', 'upload', 'resize', 'start', 'boot', 'stop', 'destroy'].map((task) => [task, 0]),
);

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

export async function until(test, pauseMs = 1000) {
  while (!(await test())) await sleep(pauseMs);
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

/** The CPU time that a process has used, in seconds. Linux counts it in hundredths. */
function cpuOf(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return (Number(user) + Number(system)) / 100;
}

/** The memory that a process has now (`VmRSS`) or has had at most (`VmHWM`), in megabytes. */
export const megabytesOf = (pid, field) =>
  (Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024) / 1e6;

/** Runs `work` with a cluster and a service that is up, and removes both afterwards. `project` is a built Slipway. */
export async function withRig({ project = inProject(''), ...cluster }, work) {
  const simulator = await startCluster(cluster);
  const folder = mkdtempSync(join(tmpdir(), 'slipway-bench-'));
  const env = {
    SLIPWAY_HOME: join(folder, 'home'),
    SLIPWAY_PORT: '0',
    SLIPWAY_TRUST_LOCAL_USERS: '1',
    TEMPORAL_ADDRESS: '',
    TEMPORAL_PROFILE: '',
  };
  const slipway = (...args) => timed([join(project, 'dist/cli/main.js'), ...args], env);
  const file = (objects, name = 'machines.yaml') => {
    const path = join(folder, name);
    writeFileSync(path, [...connectionTo(simulator), ...objects].map((object) => stringify(object)).join('---\n'));
    return path;
  };
  const recorded = (name) => JSON.parse(readFileSync(join(env.SLIPWAY_HOME, 'service', name), 'utf8'));
  let client;
  try {
    await slipway('get', 'machines');
    const [service, server] = [recorded('state.json'), recorded('temporal.json')];
    const cpu = () => ({ worker: cpuOf(service.pid), temporal: cpuOf(server.pid) });
    const apply = (objects, ...flags) =>
      counted(simulator, () => slipway('apply', '--timeout=4h', '-f', file(objects), ...flags));
    client = new Client({ connection: await Connection.connect({ address: service.address }) });
    const statuses = async () => (await machineRuns(client)).map(({ memo }) => memo.status);
    return await work({ home: env.SLIPWAY_HOME, simulator, service, client, slipway, file, apply, cpu, statuses });
  } finally {
    await client?.connection.close();
    await slipway('down');
    await simulator.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Runs `work` with a function that times a command of a client, while `slipway server` has the rig's home. */
export async function withServer({ home }, work) {
  const main = inProject('dist/cli/main.js');
  const env = {
    ...process.env,
    SLIPWAY_HOME: home,
    SLIPWAY_PORT: '0',
    SLIPWAY_TRUST_LOCAL_USERS: '1',
    TEMPORAL_ADDRESS: '',
    TEMPORAL_PROFILE: '',
  };
  const { stdout: token } = await promisify(execFile)(process.execPath, [main, 'token', 'create', 'bench'], { env });
  const server = spawn(process.execPath, [main, 'server', '--listen=127.0.0.1:0'], {
    env,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const ended = once(server, 'close');
  try {
    const [, url, fingerprint] = /Server: +(\S+)\nFingerprint: (\S+)/.exec(
      await Promise.race([once(server.stdout, 'data'), ended]),
    );
    const login = { SLIPWAY_SERVER: url, SLIPWAY_TOKEN: token, SLIPWAY_SERVER_FINGERPRINT: fingerprint };
    return await work((...args) => timed([main, ...args], { ...login, SLIPWAY_HOME: join(home, '../client') }));
  } finally {
    server.kill();
    await ended;
  }
}

export async function machineRuns(client) {
  const query = "WorkflowType = 'machine' AND ExecutionStatus = 'Running'";
  const runs = [];
  for await (const run of client.workflow.list({ query, pageSize: 1000 })) runs.push(run);
  return runs;
}

/** Runs `work` with a build of an earlier commit. */
export async function withBuildOf(commit, work) {
  const project = mkdtempSync(join(tmpdir(), 'slipway-bench-'));
  // Not execSync: this process is serving a simulator meanwhile.
  const shell = promisify(exec);
  try {
    await shell(`git archive ${commit} | tar -x -C "${project}"`, { cwd: inProject('') });
    await shell('npm ci --ignore-scripts && node scripts/build.js', { cwd: project });
    return await work(project);
  } finally {
    rmSync(project, { recursive: true, force: true });
  }
}
