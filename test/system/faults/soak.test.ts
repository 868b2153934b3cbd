// Machines come, change, move and go at random under random faults, while outsiders take VMIDs and their operator makes slips.
// The seed decides the dice; the order of requests is still the processes' own.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { expect, test } from 'vitest';
import { orphans } from '../../../src/operations/orphans/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { machineTag } from '../../../src/proxmox/marks.ts';
import { mayBeHolder } from '../../../src/proxmox/volumes/marks.ts';
import { diceOf } from '../../support/dice.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { IMAGE_URL, type Site } from '../../support/site.ts';
import { Bystanders, TEMPLATE } from './bystanders.ts';
import { CarelessOperator, CLUSTER_SLIPS, OPERATIONS, VM_SLIPS, WORKFLOW_SLIPS } from './careless-operator.ts';
import { VolumeLives } from './volume-lives.ts';

const MACHINES = Number(process.env.SLIPWAY_SOAK_MACHINES ?? 16);
/** Each is built three times, for which `npm test` has no time. */
const WITH_VOLUMES = process.env.SLIPWAY_QUICK_TESTS ? 0 : Math.ceil(MACHINES / 8);
const SEED = Number(process.env.SLIPWAY_SOAK_SEED ?? 1);
const AT_ONCE = 50;
const RENEW_EVERY = Math.min(Math.ceil(MACHINES / 2), AT_ONCE);
const TIMEOUT_MS = 10 * 60_000 + MACHINES * 5_000;

const lab = labForFile();

const { random, pick, dealer } = diceOf(SEED);

const SPECS = [{}, { image: { template: TEMPLATE.vmid } }, { image: { url: IMAGE_URL, cache: 'template' } }];
const FATES = ['kept', 'deleted', 'cut short'];
const FAULTS = [
  { kind: 'refuse', message: 'cluster not ready - no quorum?' },
  { kind: 'refuse', message: 'out of luck' },
  { kind: 'loseReply' },
  { kind: 'taskFails', message: "can't lock file '/var/lock/pve-manager/pve-storage-local' - got timeout" },
  { kind: 'taskFails', message: 'out of luck' },
  { kind: 'taskWarns' },
];

/** Returns how often each kind has struck. A late request lands within the time that Proxmox's proxy allows. */
function injectFaults({ sim }) {
  const when = ({ method }) => random() < (method === 'GET' ? 0.002 : 0.015);
  const injected = FAULTS.map((fault) => sim.inject({ match: { when }, times: Infinity, fault }));
  const armLate = () => sim.inject({ match: { when }, fault: { kind: 'landLate', reply: 596 } });
  let late = armLate();
  const timer = setInterval(() => {
    if (!late.fired) return;
    setTimeout(late.release.bind(late), random() * 10_000);
    injected.push(late);
    late = armLate();
  }, 200);
  return function stop() {
    clearInterval(timer);
    [late, ...injected].forEach((fault) => fault.remove());
    return injected.reduce((sum, { fired }) => sum + fired, 0);
  };
}

/** Checked at every write: one VM a machine, and none stopped or destroyed unasked. */
function watchPromises({ sim }, bystanders: Bystanders, doomed: Set<string>) {
  const broken = new Set<string>();
  sim.onRequest(({ method, route, params }) => {
    if (method === 'GET') return;
    const vms = bystanders.ourVms().filter(({ config }) => /^m\d+$/.test(config.name));
    const names = vms.map(({ config }) => config.name);
    names.forEach((name, index) => names.indexOf(name) !== index && broken.add(`${name} has two VMs`));
    const name = vms.find(({ vmid }) => vmid === Number(params.vmid))?.config.name;
    const ends = route.endsWith('/stop') || (method === 'DELETE' && route.endsWith('{vmid}'));
    if (ends && name && !doomed.has(name)) broken.add(`${name} was ended unasked`);
  });
  return broken;
}

/** Each machine's spec and fate, and the slips that it meets at each moment. */
function planLives() {
  const [fates, operations, vmSlips, workflowSlips] = [FATES, OPERATIONS, VM_SLIPS, WORKFLOW_SLIPS].map(dealer);
  const clusterSlips = dealer(CLUSTER_SLIPS);
  return Array.from({ length: MACHINES }, (_, index) => {
    const fate = fates();
    const slips = { building: [], running: [], deleting: [], deleted: [] };
    const early = fate === 'cut short' ? ['building'] : ['building', 'running'];
    if (fate !== 'cut short') slips.running.push(operations(), vmSlips(), pick(VM_SLIPS));
    slips[pick(early)].push(workflowSlips());
    slips[pick([...early, 'deleting', 'deleted'])].push(pick(WORKFLOW_SLIPS));
    if (index % RENEW_EVERY === 0) slips[pick([...early, 'deleting'])].push(clusterSlips());
    return { name: `m${index + 1}`, spec: pick(SPECS), fate, slips, patience: random() * 8_000 };
  });
}

/** What is left after the last deletion must be named, and be a restored copy or come of a restore or a reset. */
async function expectNoSilentLeak(site: Site, bystanders: Bystanders, operator: CarelessOperator) {
  const files = [{ name: 'cluster.yaml', text: site.manifest({}) }];
  const session = new Session({ env: lab.env });
  const { items, unchecked } = await orphans(session, { files, namespace: site.namespace }).finally(() =>
    session.close(),
  );
  const said = operator.warnings.join('\n');
  const [vms, strays] = [machineVms(bystanders), bystanders.strayFiles()];

  const vmids = [...vms.map(({ vmid }) => vmid), ...bystanders.copies.keys()];
  const isNamed = (vmid) => new RegExp(`\\b${vmid}\\b`).test(said) || items.some((item) => item.vmid === vmid);
  const isListed = (file) =>
    said.includes(file.split(' ')[1]) || items.some(({ host, name }) => file === `${host} ${name}`);
  const unnamed = [...vmids.filter((vmid) => !isNamed(vmid)), ...strays.filter((file) => !isListed(file))];

  const tags = [...operator.muddled].map((name) => machineTag('lab', { namespace: site.namespace, name }));
  const needless = [
    ...vms.map(({ config }) => config.name).filter((name) => !operator.muddled.has(name)),
    ...strays.filter((file) => !tags.some((tag) => file.includes(tag))),
  ];
  console.log(`Left: ${bystanders.copies.size} restored copies, ${vms.length} other VMs and ${strays.length} files.`);
  console.log(`${operator.forgotten.size} machines were forgotten.`);
  expect.soft({ unchecked, unnamed, needless }).toEqual({ unchecked: [], unnamed: [], needless: [] });
}

/** A renewed certificate must not give the cluster a second one. */
async function findLedger() {
  const { workflow } = lab.temporal.client;
  const ids = new Set<string>();
  for await (const { workflowId } of workflow.list({ query: "WorkflowType = 'placement'" })) ids.add(workflowId);
  expect([...ids]).toHaveLength(1);
  return workflow.getHandle([...ids][0]);
}

const machineVms = (bystanders: Bystanders) =>
  bystanders.ourVms().filter(({ config }) => !config.name?.startsWith('slipway-'));

test(`${MACHINES} machines keep the promises, with seed ${SEED}`, { timeout: TIMEOUT_MS }, async () => {
  const lives = planLives();
  const nodes = ['pve1', 'pve2', 'pve3'].map((name) => ({ name, cpus: 512, memoryGiB: 4096 }));
  const storages = [
    { name: 'local', type: 'dir', content: ['iso', 'import'] },
    { name: 'local-lvm', type: 'lvmthin', content: ['images'], sizeGiB: 100_000 },
  ];
  const site = await lab.site({ nodes, storages, guests: [TEMPLATE], seconds: { import: 0.3, clone: 0.2, sample: 2 } });
  const bystanders = new Bystanders(site);
  // A volume has two VMIDs for its holder, and waits for a person once others have both.
  bystanders.takeFreedVmids('m1', (vmid) => !mayBeHolder({ vmid }) && random() < 0.2);
  const steal = ({ method, route, params }) => {
    const creates = method === 'POST' && /\/(qemu|clone)$/.test(route);
    if (creates && !mayBeHolder({ vmid: Number(params.newid ?? params.vmid) }) && random() < 0.1)
      bystanders.take(Number(params.newid ?? params.vmid), pick(nodes).name, 'm2');
    return false;
  };
  site.sim.inject({ match: { when: steal }, fault: { kind: 'loseReply' } });
  const { sim: elsewhere } = await lab.site();
  const operator = new CarelessOperator({ lab, site, bystanders, elsewhere, pick });
  const broken = watchPromises(site, bystanders, operator.doomed);
  const volumes = new VolumeLives(site, operator, pick, broken);
  const stopFaults = injectFaults(site);

  async function slipUp({ name, slips }, moment: string) {
    for (const kind of slips[moment]) await operator.slip(kind, name);
  }

  async function remove(life) {
    await operator.askToDelete(life.name);
    await slipUp(life, 'deleting');
    await operator.untilDeleted(life.name);
    await slipUp(life, 'deleted');
    await operator.untilDeleted(life.name);
  }

  async function live(life) {
    const { name, spec, fate, patience } = life;
    await operator.apply(name, spec);
    await sleep(patience);
    await slipUp(life, 'building');
    if (fate !== 'cut short') await operator.untilRunning(name);
    await slipUp(life, 'running');
    if (fate !== 'kept') await remove(life);
    if (name.endsWith('00')) console.log(`${name} is through, after ${Math.round(process.uptime())} s.`);
  }

  /** One machine's trouble does not end the run, which would hide that of the others. */
  const forEach = (some, act) => pLimit(AT_ONCE).map(some, (life) => act(life).catch((error) => report(life, error)));

  function report({ name, slips }, error: Error) {
    const problem = `${name}, with the slips ${JSON.stringify(slips)}: ${error.message}`;
    console.error(problem);
    broken.add(problem);
  }

  // A volume that has moved may be out of the template's reach.
  const keepers = Array.from({ length: WITH_VOLUMES }, (_, index) => ({
    name: `v${index + 1}`,
    spec: index % 2 ? SPECS[2] : SPECS[0],
  }));
  await Promise.all([forEach(lives, live), forEach(keepers, ({ name, spec }) => volumes.live(name, spec))]);
  const struck = stopFaults();
  await volumes.destroyAll();

  const kept = lives.filter(({ fate }) => fate === 'kept');
  await forEach(kept, ({ name }) => operator.untilRunning(name));
  await forEach(kept, remove);
  console.log(`${struck} faults struck ${site.sim.requests.length} requests. Slips: ${JSON.stringify(operator.made)}`);

  expect.soft([...broken]).toEqual([]);
  await expectNoSilentLeak(site, bystanders, operator);
  bystanders.expectUnharmed();
  expect(elsewhere.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
  const ledger = await findLedger();
  const leases = async () => (await ledger.query('ledger')).leases.filter(({ state }) => state !== 'built');
  await eventually(leases).toEqual([]);
  expect(struck).toBeGreaterThan(0);
  expect(Object.keys(operator.made).sort()).toEqual(
    [...OPERATIONS, ...VM_SLIPS, ...WORKFLOW_SLIPS, ...CLUSTER_SLIPS].sort(),
  );
});

auditLab(lab);
