import { Cluster } from './cluster/cluster.ts';
import { addGuest, addVolume, knownNode, knownStore } from './cluster/populate.ts';
import { snapshot, type GuestRunner, type SimulatorState } from './cluster/snapshot.ts';
import {
  parseSimulatorConfig,
  parseWith,
  secondsSchema,
  SimulatorConfigError,
  type Seconds,
  type SimulatorConfigInput,
} from './config.ts';
import { faultRuleSchema, type FaultHandle, type FaultRule } from './faults.ts';
import type { Certificate } from './http/certificates.ts';
import { Endpoint } from './http/listener.ts';
import { OutsideWorld } from './outside-world.ts';
import type { LoggedRequest } from './request-log.ts';
import { routes } from './routes/index.ts';

export interface SimulatorOptions {
  /** Every node listens on it, each at a loopback address of its own. The first that is online has 127.0.0.1. */
  port?: number;
  guestRunner?: GuestRunner;
}

export async function startProxmoxSimulator(
  config: SimulatorConfigInput = {},
  { port, guestRunner }: SimulatorOptions = {},
): Promise<ProxmoxSimulator> {
  const simulator = new ProxmoxSimulator(new Cluster(parseSimulatorConfig(config), guestRunner));
  try {
    await listen(simulator, port);
  } catch (error) {
    await simulator.close();
    throw error;
  }
  return simulator;
}

async function listen(simulator: ProxmoxSimulator, port: number | undefined, tries = 5): Promise<void> {
  const main = simulator.endpoint();
  await main.up(port ?? 0);
  try {
    for (const endpoint of simulator.endpoints) await endpoint.up(main.port);
  } catch (error) {
    // A port that was free at the first address can be taken at another.
    if (port || tries === 1) throw error;
    await Promise.all(simulator.endpoints.map((endpoint) => endpoint.down()));
    await listen(simulator, port, tries - 1);
  }
}

/** A running simulator: how to reach it, what it holds, what it was asked, and how to make it misbehave. */
export class ProxmoxSimulator extends OutsideWorld {
  /** This token may do all that a token can. */
  readonly tokenId = 'admin@pve!simulator';
  /** One for each node, in the config's order. */
  readonly endpoints: Endpoint[];
  readonly #mainNode: string | undefined;
  #secret: string;

  constructor(cluster: Cluster) {
    super(cluster);
    const { access, config, hosts } = cluster;
    this.#secret = access.addToken({ id: this.tokenId, privsep: true, acl: { '/': ['*'] } });
    for (const user of config.users) access.addUser(user);
    for (const token of config.tokens) access.addToken(token);
    for (const volume of config.volumes) addVolume(cluster, volume);
    for (const guest of config.guests) addGuest(cluster, guest);
    for (const rule of config.faults) this.inject(rule);
    this.endpoints = [...hosts.values()].map((host) => new Endpoint(cluster, host));
    this.#mainNode = config.nodes.find((node) => node.online)?.name;
    cluster.samples.take();
  }

  get secret(): string {
    return this.#secret;
  }

  get url(): string {
    return this.endpoint().url;
  }

  get fingerprint(): string {
    return this.endpoint().fingerprint;
  }

  /** The cluster's CA certificate, as PEM. */
  get ca(): string {
    return this.cluster.ca;
  }

  /** In order of arrival. */
  get requests(): readonly LoggedRequest[] {
    return this.cluster.requests.entries;
  }

  /** By default, that of the first node that was online at the start. */
  endpoint(node = this.#mainNode): Endpoint {
    const endpoint = this.endpoints.find((candidate) => candidate.node === (node ?? candidate.node));
    if (!endpoint) throw new SimulatorConfigError(`Node ${knownNode(this.cluster, node)} has no endpoint.`);
    return endpoint;
  }

  /** As `pvecm updatecerts --force` and a restart of pveproxy, on one node. The root authority stays. */
  renewCertificate(node = this.#mainNode): void {
    const endpoint = this.endpoint(node);
    this.cluster.renewCertificate(this.cluster.host(endpoint.node));
    endpoint.restart();
  }

  /** As an upload or an ACME order under System > Certificates: the host shows this one from now on. */
  installCertificate(node: string, certificate: Certificate): void {
    this.cluster.host(node).certificate = certificate;
    this.endpoint(node).restart();
  }

  /** Gives a token a new secret, and returns it. Its rights stay, and the old secret gets 401. */
  renewToken(id: string = this.tokenId): string {
    const secret = this.cluster.access.renewToken(id);
    if (id === this.tokenId) this.#secret = secret;
    return secret;
  }

  /** Calls `listener` when a request has been handled, before its reply leaves. The result unsubscribes. */
  onRequest(listener: (request: LoggedRequest) => void): () => void {
    return this.cluster.requests.listen(listener);
  }

  /** A copy of the truth, free of the API's staleness and privileges. */
  /** Tells that two disks hold the same data: it outlasts a rename and a migration. Undefined if there is no such disk. */
  diskIdOf(volid: string, node: string): string | undefined {
    return this.cluster.storeAnyState(node, volid)?.find(volid)?.diskId;
  }

  state(): SimulatorState {
    return snapshot(this.cluster);
  }

  /** The bytes of an uploaded file, from `node` or else from wherever it lies. */
  readVolume(volid: string, node?: string): Buffer {
    const stores = node ? [knownStore(this.cluster, node, volid)] : this.cluster.stores;
    const data = stores.map((store) => store.find(volid)?.data).find(Boolean);
    if (!data) throw new SimulatorConfigError(`No file ${volid} has been uploaded${node ? ` to ${node}` : ''}.`);
    return data;
  }

  inject(rule: FaultRule): FaultHandle {
    const parsed = parseWith(faultRuleSchema, rule);
    const { route } = parsed.match;
    if (route && !routes.some(({ path }) => path === route)) {
      throw new SimulatorConfigError(`There is no route ${route}. Write it like /nodes/{node}/qemu/{vmid}/config.`);
    }
    return this.cluster.faults.add(parsed);
  }

  /** Changes how long things take from now on. */
  setSeconds(seconds: Partial<Seconds>): void {
    Object.assign(this.cluster.seconds, parseWith(secondsSchema, { ...this.cluster.seconds, ...seconds }));
    if (seconds.sample !== undefined) this.sample();
  }

  /** Brings `/cluster/resources` up to date. */
  sample(): void {
    this.cluster.samples.take();
  }

  /** Resolves once no task is running. */
  async tasksDone(): Promise<void> {
    const running = [...this.cluster.hosts.values()].flatMap((host) => [...host.tasks.running]);
    if (running.length === 0) return;
    await Promise.all(running.map((task) => task.done));
    await this.tasksDone();
  }

  async close(): Promise<void> {
    this.cluster.close();
    await Promise.all(this.endpoints.map((endpoint) => endpoint.down()));
  }
}
