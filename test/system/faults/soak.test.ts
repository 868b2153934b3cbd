// Machines come and go at random under random faults, while outsiders take VMIDs. The seed decides the dice; the
// order of requests is still the processes' own.
import pLimit from 'p-limit';
import { expect, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { IMAGE_URL } from '../../support/site.ts';
import { Bystanders, TEMPLATE } from './bystanders.ts';

const MACHINES = Number(process.env.SLIPWAY_SOAK_MACHINES ?? 16);
const SEED = Number(process.env.SLIPWAY_SOAK_SEED ?? 1);
const AT_ONCE = 50;
const MOST_RETRIES = 10;

const lab = labForFile();

let state = SEED;
const random = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
const pick = (options) => options[Math.floor(random() * options.length)];

const SPECS = [{}, { image: { template: TEMPLATE.vmid } }, { image: { url: IMAGE_URL, cache: 'template' } }];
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

test(`${MACHINES} machines keep the promises, with seed ${SEED}`, async () => {
  const nodes = ['pve1', 'pve2', 'pve3'].map((name) => ({ name, cpus: 512, memoryGiB: 4096 }));
  const storages = [
    { name: 'local', type: 'dir', content: ['iso', 'import'] },
    { name: 'local-lvm', type: 'lvmthin', content: ['images'], sizeGiB: 100_000 },
  ];
  const site = await lab.site({ nodes, storages, guests: [TEMPLATE], seconds: { import: 0.3, clone: 0.2, sample: 2 } });
  const bystanders = new Bystanders(site);
  bystanders.takeFreedVmids('m1', () => random() < 0.2);
  const steal = ({ method, route, params }) => {
    const creates = method === 'POST' && /\/(qemu|clone)$/.test(route);
    if (creates && random() < 0.1) bystanders.take(Number(params.newid ?? params.vmid), pick(nodes).name, 'm2');
    return false;
  };
  site.sim.inject({ match: { when: steal }, fault: { kind: 'loseReply' } });
  const doomed = new Set<string>();
  const broken = watchPromises(site, bystanders, doomed);
  const stopFaults = injectFaults(site);

  async function remove(name: string) {
    doomed.add(name);
    await site.handle(name).signal('delete');
    await site.handle(name).result();
  }

  async function live({ name, spec, fate, patience }) {
    const applying = site.apply({ [name]: spec }, { wait: fate === 'cut short' ? 'none' : 'running' });
    let [{ phase }] = await applying;
    if (fate === 'cut short') await new Promise((resolve) => setTimeout(resolve, patience));
    for (let retries = 0; phase === 'Failed' && retries < MOST_RETRIES; retries++) [{ phase }] = await site.retry(name);
    if (fate !== 'kept') await remove(name);
  }

  const lives = Array.from({ length: MACHINES }, (_, index) => ({
    ...{ name: `m${index + 1}`, spec: pick(SPECS) },
    ...{ fate: pick(['kept', 'deleted', 'cut short']), patience: random() * 8_000 },
  }));
  await pLimit(AT_ONCE).map(lives, live);
  const struck = stopFaults();

  const machines = () => bystanders.ourVms().filter(({ config }) => !config.name?.startsWith('slipway-'));
  const kept = lives.filter(({ fate }) => fate === 'kept').map(({ name }) => name);
  const running = machines().map(({ config, status }) => `${config.name} ${status}`);
  expect(running.sort()).toEqual(kept.map((name) => `${name} running`).sort());
  const ledger = lab.temporal.client.workflow.getHandle((await site.record(kept[0])).claim.ledger);
  await pLimit(AT_ONCE).map(kept, remove);

  const leases = async () => (await ledger.query('ledger')).leases.filter(({ state }) => state !== 'built');
  await eventually(leases).toEqual([]);
  expect([machines(), bystanders.strayFiles(), [...broken]]).toEqual([[], [], []]);
  bystanders.expectUnharmed();
  expect(struck).toBeGreaterThan(0);
  console.log(`${struck} faults struck ${site.sim.requests.length} requests.`);
});

auditLab(lab);
