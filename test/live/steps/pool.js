import { check, checkBuilt, checkGone } from '../checks.js';
import { MEMORY_MIB } from '../manifests.js';

const REPLICAS = 2;

export async function poolRollout(run) {
  const old = await applyPool(run, MEMORY_MIB);
  const rolled = await applyPool(run, MEMORY_MIB + 64);
  await Promise.all(rolled.map(({ name }) => checkBuilt(run, name, MEMORY_MIB + 64)));

  const { belongings, proxmox } = run;
  const { seeds } = await belongings.find(proxmox);
  checkGone(seeds.filter((seed) => old.some(({ name }) => belongings.isSeedOf(name, seed))));
  checkGone(await belongings.strayDisks(proxmox));
  const places = (members) => members.map(({ host, vmid }) => `${host}/${vmid}`).join(' and ');
  return `A change of memory replaced ${places(old)} with ${places(rolled)}.`;
}

async function applyPool(run, memory) {
  const pool = run.manifests.pool(REPLICAS, memory);
  await run.apply(pool, ['--yes']);
  const members = (await run.belongings.vms(run.proxmox)).filter(({ name }) => name.startsWith(`${pool.name}-`));
  check(members.length === REPLICAS, `The pool has ${members.length} VMs, not ${REPLICAS}.`);
  return members;
}
