// Guests that read their real seeds, and do what deploy/node/main.sh would. etcd and the API server are real.
// kubeadm, the kubelets, keepalived and the controllers are played here.
import { randomUUID } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, posix } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import type { GuestRunner } from '../../../simulator/proxmox/cluster/snapshot.ts';
import { uuidOf } from '../workload.ts';
import { listenAsApi, startApiServer, type ApiServer } from './api.ts';
import { EtcdMember } from './etcd.ts';
import { COREDNS, corednsOf, initObjects, KUBEADM_CONFIG, nodeOf, NODES } from './objects.ts';
import { call, ignoring, sign, type Tls } from './pki.ts';
import { readSeed, serialOf, type Seed } from './seed.ts';

/** A Node stays Ready for `grace` after its kubelet has stopped. */
const MS = { tick: 250, grace: 1_000 };

export interface Guest {
  name: string;
  uuid: string;
  vmid: number;
  seed: Seed;
  /** The version that its disk had installed when it first booted. */
  installed?: string;
  /** For a server, the version of its control plane, which kubeadm takes from the cluster's config. */
  serves?: string;
  /** For how much longer its token was valid when it joined. */
  tokenMs?: number;
  failure?: string;
  boot?: { id: string; power: AbortController; ended: Promise<void>; hasKubelet?: boolean; hasRegistered?: boolean };
  downSince?: number;
  hasJoined?: boolean;
  isDrained?: boolean;
  etcd?: EtcdMember;
  tls?: Tls;
  closeApi?: () => void;
}

/** The guests of one cluster. */
export class KubeadmGuests {
  readonly all: Guest[] = [];
  /** What happened, in order, such as `prod-cp-1 left etcd`. */
  readonly events: string[] = [];
  /** What went wrong in the stand-ins themselves. */
  readonly errors: unknown[] = [];
  /** A guest for which this gives a message fails with that. */
  failureOf: (guest: Guest) => string | undefined = () => undefined;
  /** A guest's first boot waits for this. */
  beforeScript: (guest: Guest) => unknown = () => undefined;
  readonly #folder = mkdtempSync(join(tmpdir(), 'slipway-guests-'));
  readonly #powerOff: (vmid: number) => unknown;
  /** By disk, the version that is installed on it. */
  readonly #disks = new Map<string, string>();
  readonly #loop: Promise<void>;
  #api: ApiServer;
  #voters: string[] = [];
  #holder: { guest: Guest; close: () => void };
  #turn: Promise<unknown> = Promise.resolve();
  #isOver = false;

  constructor(powerOff: (vmid: number) => unknown) {
    this.#powerOff = powerOff;
    this.#loop = this.#run();
  }

  readonly runner: GuestRunner = {
    start: (vm, volumes) => this.#start(vm, Object.values(volumes)),
    stop: (vm) => this.#stop(this.#guestOf(vm)),
    copyDisk: (from, to) => void this.#disks.set(to, this.#disks.get(from)),
    agent: (vm, command) => this.#answer(vm, command),
  };

  named = (name: string) => this.all.findLast((guest) => guest.name === name);

  /** Its VM runs on, and nothing in it does. */
  hang = (name: string) => this.#halt(this.named(name));

  /** The names that any member of etcd lists, with learners and those that never started. */
  async members(): Promise<string[]> {
    return [...new Set((await this.#listMembers()).flat().map(({ name }) => name))].sort();
  }

  async stop() {
    this.#isOver = true;
    await this.#loop;
    await Promise.all(this.all.map((guest) => this.#halt(guest)));
    this.#holder?.close();
    await this.#api?.stop();
    rmSync(this.#folder, { recursive: true, force: true });
  }

  #guestOf = (vm) => this.all.find(({ uuid }) => uuid === uuidOf(vm));
  #working = () => this.all.filter(({ boot, etcd, name }) => boot && etcd && this.#voters.includes(name));

  #start(vm, volumes) {
    const { diskId } = volumes.find((volume) => volume.diskId && volume.url);
    const guest = this.#guestOf(vm) ?? {
      ...{ name: vm.config.name, uuid: uuidOf(vm), vmid: vm.vmid, installed: this.#disks.get(diskId) },
      seed: readSeed(volumes.find(({ data }) => data).data, serialOf(vm)),
    };
    const isFirstBoot = !this.all.includes(guest);
    if (isFirstBoot) this.all.push(guest);
    this.events.push(`${guest.name} started`);
    const power = new AbortController();
    const booting = async () => {
      await sleep(0, undefined, { signal: power.signal });
      await (isFirstBoot ? this.#runScript(guest, diskId, power.signal) : this.#startServices(guest));
    };
    const ended = booting().catch((error) => void (power.signal.aborted || this.errors.push(error)));
    guest.boot = { id: randomUUID(), power, ended };
  }

  async #stop(guest: Guest | undefined) {
    if (!guest) return;
    // So that the events have a removal which came just before.
    await this.#inTurn(() => this.#watchEtcd());
    this.events.push(`${guest.name} stopped`);
    await this.#halt(guest);
  }

  async #halt(guest: Guest) {
    const { boot } = guest;
    if (!boot) return;
    Object.assign(guest, { boot: undefined, downSince: Date.now() });
    boot.power.abort();
    await boot.ended;
    await guest.etcd?.stop();
    await this.#inTurn(() => this.#serve());
  }

  #answer(vm, command: string) {
    const { boot, failure, seed } = this.#guestOf(vm);
    if (!boot) throw new Error('The guest hangs.');
    if (command === 'guest-get-osinfo')
      return { id: 'debian', ...(failure && { 'variant-id': 'slipway-failed', variant: failure }) };
    if (command !== 'guest-network-get-interfaces') return {};
    const [mac] = /(?:[0-9a-f]{2}:){5}[0-9a-f]{2}/.exec(vm.config.net0.toLowerCase());
    const address = { 'ip-address-type': 'ipv4', 'ip-address': seed.address, prefix: 24 };
    return [{ name: 'eth0', 'hardware-address': mac, 'ip-addresses': [address] }];
  }

  async #runScript(guest: Guest, diskId: string, signal: AbortSignal) {
    const { action, settings } = guest.seed;
    await this.beforeScript(guest);
    signal.throwIfAborted();
    guest.failure = this.failureOf(guest);
    if (guest.failure) return;
    this.#disks.set(diskId, settings.VERSION);
    if (action === 'bake') return void this.#powerOff(guest.vmid);
    /** As kubeadm does with most calls. */
    const patiently = async (attempt: () => Promise<unknown>) => {
      const tries = () => attempt().then(() => true, ignoring());
      while (!(await tries())) await sleep(MS.tick, undefined, { signal });
    };
    await (action === 'found' ? this.#found(guest, patiently) : this.#join(guest, patiently));
    guest.hasJoined = true;
    signal.throwIfAborted();
    guest.boot.hasKubelet = true;
    if (!guest.etcd) return;
    const metadata = { annotations: { 'slipway/coredns-image': corednsOf(settings.VERSION) } };
    await patiently(() => this.#api.ask('PATCH', `${NODES}/${guest.name}`, { metadata }));
  }

  async #startServices(guest: Guest) {
    if (!guest.hasJoined) return;
    guest.boot.hasKubelet = true;
    await guest.etcd?.start();
  }

  async #prepareServer(guest: Guest) {
    const { seed, name, uuid } = guest;
    const folder = join(this.#folder, uuid);
    mkdirSync(folder);
    guest.tls = await sign(seed, 'ca', 'CN=kube-apiserver', [name, 'kubernetes', seed.address, seed.settings.API]);
    guest.etcd = await EtcdMember.prepare(seed, folder);
    return folder;
  }

  async #found(guest: Guest, patiently) {
    const { seed, name } = guest;
    this.events.push(`${name} ${seed.snapshot ? 'restored' : 'founded'}`);
    if (this.#holder) throw new Error(`${name} starts a cluster while ${this.#holder.guest.name} has the address.`);
    const folder = await this.#prepareServer(guest);
    if (seed.snapshot) await guest.etcd.restore(seed.snapshot);
    await this.#inTurn(async () => {
      await this.#api?.stop();
      [this.#api, this.#voters] = [undefined, [name]];
    });
    await guest.etcd.start();
    await patiently(() => guest.etcd.ask('maintenance/status'));
    const api = await startApiServer(seed, folder, () => this.#working().at(-1)?.seed.address);
    this.#api = api;
    for (const [path, object] of Object.entries(initObjects(seed))) {
      const named = { ...object, metadata: { name: posix.basename(path) } };
      const put = () => api.ask('POST', posix.dirname(path), named).catch(ignoring(409));
      await patiently(async () => (await put()) ?? api.ask('PATCH', path, object));
    }
    guest.serves = seed.cluster.kubernetesVersion;
  }

  async #join(guest: Guest, patiently) {
    const { seed, name } = guest;
    const [{ cluster }] = seed.discovery.clusters;
    const { token } = seed.discovery.users[0].user;
    if (cluster.server !== `https://${seed.settings.API}:6443`) throw new Error(`${name} has another API's address.`);
    const review = `${cluster.server}/apis/authentication.k8s.io/v1/selfsubjectreviews`;
    await patiently(async () => {
      const tls = { ca: atob(cluster['certificate-authority-data']) };
      const { status } = await call(tls, 'POST', review, {}, { authorization: `Bearer ${token}` });
      if (!status.userInfo.groups.includes('system:bootstrappers:kubeadm:default-node-token'))
        throw new Error(`The token of ${name} may not join.`);
      const secret = `/api/v1/namespaces/kube-system/secrets/bootstrap-token-${token.split('.')[0]}`;
      guest.tokenMs = Date.parse(atob((await this.#api.ask('GET', secret)).data.expiration)) - Date.now();
    });
    if (seed.settings.ROLE !== 'server') return;

    await this.#prepareServer(guest);
    const through = () => (this.#working()[0] ?? guest).etcd;
    await patiently(async () => {
      guest.serves = parse((await this.#api.ask('GET', KUBEADM_CONFIG)).data.ClusterConfiguration).kubernetesVersion;
      await guest.etcd.addAsLearner(through());
    });
    await guest.etcd.start();
    // Its Node is Ready before it votes.
    if (guest.boot) guest.boot.hasKubelet = true;
    await patiently(async () => this.#voters.includes(name) || guest.etcd.promote(through()));
  }

  #inTurn(work: () => Promise<unknown>) {
    return (this.#turn = this.#turn.then(work).catch((error) => this.errors.push(error)));
  }

  async #run() {
    while (!this.#isOver) {
      await this.#inTurn(async () => {
        await this.#watchEtcd();
        await this.#serve();
        if (this.#holder) await this.#playNodes().catch(ignoring());
      });
      await sleep(MS.tick);
    }
  }

  /** Each member's own list. */
  async #listMembers() {
    const answers = this.#working().map(({ etcd }) => etcd.ask('cluster/member/list').catch(ignoring()));
    return (await Promise.all(answers)).flatMap((answer) => (answer ? [answer.members] : []));
  }

  /** A member may be behind, so a change counts once any has it. */
  async #watchEtcd() {
    const lists = await this.#listMembers();
    const isListed = (name: string) => lists.every((list) => list.some((member) => member.name === name));
    for (const name of this.#voters.filter((one) => !isListed(one))) this.events.push(`${name} left etcd`);
    this.#voters = this.#voters.filter(isListed);
    for (const { name, isLearner } of lists.flat()) {
      if (!name || isLearner || this.#voters.includes(name) || !isListed(name)) continue;
      if (this.events.includes(`${name} left etcd`)) continue;
      this.#voters.push(name);
      this.events.push(`${name} votes`);
    }
  }

  #hasMajority = () => this.#working().length > this.#voters.length / 2;

  /** An API server answers while its own etcd does. keepalived moves the address off a server that is drained. */
  async #serve() {
    const serving = this.#api && this.#hasMajority() ? this.#working() : [];
    for (const guest of this.all) {
      if (serving.includes(guest)) guest.closeApi ??= await listenAsApi(guest.seed.address, guest.tls, this.#api);
      else guest.closeApi = void guest.closeApi?.();
    }
    const guest = serving.find(({ isDrained }) => !isDrained) ?? serving[0];
    if (guest === this.#holder?.guest) return;
    this.#holder?.close();
    this.#holder = guest && { guest, close: await listenAsApi(guest.seed.settings.API, guest.tls, this.#api) };
  }

  async #playNodes() {
    const { ask } = this.#api;
    const { items } = await ask('GET', NODES);
    for (const guest of this.all.filter(({ seed }) => seed.registration)) {
      const { boot, seed, uuid, downSince = 0 } = guest;
      const own = nodeOf(seed);
      let node = items.find(({ spec }) => spec.providerID === own.spec.providerID);
      // A kubelet registers only as it starts.
      if (boot?.hasKubelet && !boot.hasRegistered) {
        node ??= await ask('POST', NODES, own);
        boot.hasRegistered = true;
        this.events.push(`${guest.name} registered`);
      }
      if (!node) continue;
      guest.isDrained = /"slipway\/(leaving|stopping)"/.test(JSON.stringify(node));
      const isAlive = !!boot?.hasKubelet;
      const conditions = [{ type: 'Ready', status: isAlive ? 'True' : 'Unknown' }];
      const isShown = node.status.conditions?.[0].status === conditions[0].status;
      if (isAlive ? isShown && node.status.nodeInfo.bootID === boot.id : isShown || Date.now() < downSince + MS.grace)
        continue;
      const nodeInfo = { systemUUID: uuid, bootID: boot?.id, kubeletVersion: seed.settings.VERSION };
      const status = { conditions, nodeInfo, addresses: [{ type: 'InternalIP', address: seed.address }] };
      await ask('PATCH', `${NODES}/${guest.name}/status`, { status });
      await ask('PATCH', `${COREDNS}/status`, { status: { replicas: 1, readyReplicas: 1, availableReplicas: 1 } });
    }
  }
}
