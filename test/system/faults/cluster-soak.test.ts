// Several commands at once on a cluster's servers and workers, while hosts die and the home is restored from older copies.
// The seed decides the dice; the order of requests is still the processes' own.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { InputError } from '../../../src/index.ts';
import { startRestorableLab } from '../../support/backups.ts';
import { diceOf } from '../../support/dice.ts';
import { kubeForFile } from '../../support/kube.ts';
import { onImage } from '../../support/pools.ts';
import { ipPoolOf } from '../../support/site.ts';
import { uuidOf, Workload, works } from '../../support/workload.ts';

const ROUNDS = Number(process.env.SLIPWAY_SOAK_ROUNDS ?? 2);
const SEED = Number(process.env.SLIPWAY_SOAK_SEED ?? 1);
const HOSTS = ['pve1', 'pve2', 'pve3', 'pve4', 'pve5'];
const FEWEST = { cp: 3, web: 2 };
const ANNOTATIONS = { 'slipway/heal-after': '5s', 'slipway/ip-pool': 'InClusterIPPool/lan' };

const kube = kubeForFile();
const { random, pick, dealer } = diceOf(SEED);

/** Someone who gives commands without looking, and afterwards puts right what a person must. */
class Operator {
  readonly replicas = { ...FEWEST };
  /** The fewest that a pool may take itself to have in this round. */
  floor = { ...FEWEST };
  /** The guests that hold the only copy of a volume. */
  readonly holders = new Set<string>();
  readonly cluster: Workload;
  readonly #cures: (() => unknown)[] = [];
  #image = 0;
  #isMaintaining = false;

  constructor(cluster: Workload) {
    this.cluster = cluster;
    cluster.others = [ipPoolOf('lan', { addresses: ['192.0.2.10-192.0.2.40'], gateway: '192.0.2.1' })];
  }

  apply(options = {}) {
    const spec = { ...onImage(`v${this.#image}`), hardware: { memory: 1024, disk: '10G' } };
    const cp = { annotations: { ...ANNOTATIONS, 'slipway/naming': 'ordinal' }, replicas: this.replicas.cp, spec };
    const web = { annotations: ANNOTATIONS, rollingUpdate: { maxUnavailable: 1 }, replicas: this.replicas.web, spec };
    return this.cluster.apply({ cp, web }, { wait: 'none', ...options });
  }

  readonly commands = {
    roll: () => (this.#image++, this.apply()),
    restartServers: () => this.#run('restart', { names: this.#names('cp') }),
    scaleServers: () => this.#scale('cp'),
    replaceServer: () => this.#run('replace', { names: [pick(this.#names('cp'))] }),
    restartWorkers: () => this.#run('restart', { names: this.#names('web') }),
    drainHost: () => {
      const host = pick(HOSTS);
      this.#cures.push(() => this.#run('uncordon', { host }));
      return this.#run('drain', { host, replace: true });
    },
    replaceWorkers: () => this.#run('replace', { names: ['pool/web'] }),
    stopSome: () => this.#run('stop', { names: [...this.#names('cp').slice(0, 2), ...this.#names('web').slice(0, 2)] }),
    scaleWorkers: () => this.#scale('web'),
    pause: () => this.#run('pause', { names: [pick(['cp', 'web'])] }),
  };

  /** The first host has the endpoint. */
  async maintainHost() {
    await this.#run('rebalance', {});
    this.#isMaintaining = true;
    await this.#run('maintain', { hosts: [pick(HOSTS.slice(1))], reboot: true });
  }

  async storeData() {
    const { name, uuid } = pick(this.cluster.membersOf('web').filter(works));
    const remove = await this.cluster.addLocalVolume(name);
    this.holders.add(uuid);
    this.#cures.push(() => (this.holders.delete(uuid), remove()));
  }

  /** The first host has the endpoint. */
  async loseHost() {
    const { sim } = this.cluster.site;
    const host = pick(this.cluster.site.vms().filter(({ node }) => node !== HOSTS[0])).node;
    this.#cures.push(() => sim.bootNode(host));
    await sim.crashNode(host);
  }

  async settle() {
    for (const cure of this.#cures.splice(0)) await cure();
    await vi.waitFor(() => this.#mend(), {
      timeout: Number(process.env.SLIPWAY_TEST_PATIENCE_MS ?? 400_000),
      interval: 3_000,
    });
    this.floor = { ...this.replicas };
  }

  /** It throws until each pool is as it should be. */
  async #mend() {
    const { cluster, replicas } = this;
    const machines = await cluster.lab.slipway.get('machines', { namespace: cluster.site.namespace });
    for (const { name, phase, awaitsPool } of machines)
      if (phase === 'Stopped' || awaitsPool === 'stop') await this.#run('start', { names: [name] });
    await this.apply({ adopt: true }).catch(unlessRefused);
    for (const pool of ['cp', 'web']) {
      const status = await cluster.status(pool);
      if (status.paused) await this.#run('resume', { names: [pool] });
      if (status.replicas !== replicas[pool]) await this.#run('scale', { pool, replicas: replicas[pool] });
      if (status.phase === 'Halted') await this.#run('retry', { names: [`pool/${pool}`] });
    }
    if (this.#isMaintaining) await this.#endMaintenance();
    for (const pool of ['cp', 'web']) {
      const { phase, reason, message, available } = await cluster.status(pool);
      const found = [phase, available, this.#names(pool).length, cluster.membersOf(pool).filter(works).length];
      expect(found, `${pool}: ${reason}: ${message}`).toEqual(['Ready', ...Array(3).fill(replicas[pool])]);
    }
  }

  /** It throws while the maintenance goes on. A host that is left cordoned must say why. */
  async #endMaintenance() {
    const { lab, site } = this.cluster;
    const underWay = await this.#run('retryMaintenance', {});
    // A machine that can never move is listed in a new plan, and then shut down.
    if (underWay?.phase === 'Halted') await this.#run('maintain', { hosts: underWay.hosts, reboot: true });
    expect(underWay).toBeUndefined();
    const hosts = await lab.slipway.get('hosts', { namespace: site.namespace });
    expect(hosts.filter(({ maintenance }) => maintenance)).toEqual([]);
    this.#isMaintaining = false;
  }

  #scale(pool: string) {
    this.replicas[pool] = FEWEST[pool] + (this.replicas[pool] === FEWEST[pool] ? 2 : 0);
    this.floor[pool] = FEWEST[pool];
    return this.#run('scale', { pool, replicas: this.replicas[pool] });
  }

  #names = (pool: string) =>
    this.cluster.site.vms().flatMap(({ config: { name } }) => (name?.startsWith(`${pool}-`) ? name : []));

  #run(operation: string, options: object) {
    const waiting = ['pause', 'resume', 'uncordon'].includes(operation) ? {} : { wait: 'none' };
    return this.cluster.site.run(operation, { ...waiting, ...options }).catch(unlessRefused);
  }
}

const unlessRefused = (error: unknown) => (error instanceof InputError ? undefined : Promise.reject(error));

/** Each pool may have one member down on request. What has failed by itself is no command's doing. */
function watchBudgets({ cluster }: Operator, floorOf: (pool: string) => number) {
  cluster.onStop = (guest) => {
    const [pool] = guest.name.split('-');
    const left = cluster.membersOf(pool).filter((one) => one !== guest && (works(one) || one.failedAt)).length;
    if (works(guest) && left < floorOf(pool) - 1)
      cluster.harm.push(
        `${guest.name} left ${left} of ${floorOf(pool)}, after: ${cluster.events.slice(-8).join(', ')}`,
      );
  };
}

function watchVms({ cluster, holders }: Operator) {
  const [present, past] = [new Set<string>(), new Set<string>()];
  cluster.site.sim.onRequest(({ method }) => {
    if (method === 'GET') return;
    // A VM has no config until its create has ended.
    const vms = cluster.site.vms().filter(({ config }) => config.smbios1);
    const identities = vms.flatMap((vm) => [uuidOf(vm), ...vm.config.net0.match(/(\w\w:){5}\w\w/g)]);
    const addresses = vms.flatMap(({ config }) => config.tags.match(/192\.0\.2\.\d+/g));
    const all = [...identities, ...addresses, ...vms.map(({ config }) => config.name)];
    const harms = [
      ...all.filter((one, index) => all.indexOf(one) !== index).map((one) => `${one} was on two VMs at once`),
      ...identities.filter((one) => past.has(one)).map((one) => `${one} was used again`),
      ...[...holders].filter((uuid) => !identities.includes(uuid)).map((one) => `${one} lost its data`),
    ];
    cluster.harm.push(...harms.filter((harm) => !cluster.harm.includes(harm)));
    for (const one of present) if (!identities.includes(one)) past.add(one);
    for (const one of identities) present.add(one);
  });
}

test(`a cluster outlives ${ROUNDS} rounds, with seed ${SEED}`, { timeout: ROUNDS * 600_000 }, async () => {
  const lab = await startRestorableLab();
  onTestFinished(() => lab.stop());
  const cluster = await Workload.start(lab, kube, { nodes: HOSTS.map((name) => ({ name })), seconds: { migrate: 1 } });
  onTestFinished(() => cluster.stop());
  const operator = new Operator(cluster);
  watchBudgets(operator, (pool) => operator.floor[pool]);
  watchVms(operator);
  await operator.apply({ wait: 'running' });
  const copies = [await lab.backUp()];
  const accidents = {
    loseHost: () => operator.loseHost(),
    restoreHome: () => ((operator.floor = { ...FEWEST }), pick(copies).restore()),
    copyHome: async () => copies.push(await lab.backUp()),
  };
  const [nextCommand, order] = [dealer(Object.keys(operator.commands)), Object.keys(accidents)];

  for (let round = 0; round < ROUNDS; round++) {
    const commands = [nextCommand(), nextCommand(), pick(Object.keys(operator.commands))];
    const accident = order[round % order.length];
    // The two rounds of `npm test` have no time for it.
    const maintains = round >= 2;
    console.log(`Round ${round + 1}: ${commands.join(', ')}${maintains ? ', maintainHost' : ''}; ${accident}.`);
    await operator.storeData();
    await Promise.all(commands.map((name) => sleep(random() * 2_000).then(operator.commands[name])));
    if (maintains) await operator.maintainHost();
    await sleep(random() * 6_000);
    await accidents[accident]();
    // Long enough for a dead host to be noticed, and for healing to begin.
    await sleep(random() * 25_000);
    await operator.settle();
    expect(cluster.harm).toEqual([]);
  }
  const stops = cluster.events.filter((event) => event.includes('stopped')).length;
  console.log(`Commands took ${stops} guests down, of ${cluster.guests.size} that were built.`);
  // A lost host or a restored home may call off all of a round's commands.
  expect(stops).toBeGreaterThanOrEqual(ROUNDS / 2);
});
