// The servers of a KubernetesCluster, as etcd and their own API servers show them. Their pods would say so only later.
import type { SecretData } from '../../core/connection.ts';
import { networkIn } from '../../core/kubernetes/home.ts';
import type { ServerState } from '../../core/pool/member.ts';
import { ignoringKube, KubeError } from '../errors.ts';
import type { Node } from '../node.ts';
import { isServerNode } from '../servers.ts';
import { addressOfSeat, Servers, type EtcdStatus, type Seat } from './servers.ts';

export class Seats {
  readonly #servers: Servers;
  readonly #api: string;
  readonly #answering: EtcdStatus[];
  readonly #serving: Set<Seat>;
  #seats: Seat[];

  private constructor(
    servers: Servers,
    api: string,
    found: { answering: EtcdStatus[]; seats: Seat[]; serving: Seat[] },
  ) {
    this.#servers = servers;
    this.#api = api;
    this.#answering = found.answering;
    this.#seats = found.seats;
    this.#serving = new Set(found.serving);
  }

  static async read(keys: SecretData, nodes: Node[]): Promise<Seats> {
    const servers = new Servers(keys);
    const answering = await servers.probeEtcd(nodes.filter(isServerNode).flatMap(({ address }) => address ?? []));
    // A member that has just been removed may still answer, and then knows no leader.
    const member = answering.find(({ leader, isLearner }) => leader && !isLearner);
    if (!member) throw new KubeError('Unavailable', "no server's etcd answers at port 2379 with a majority");
    const seats = await servers.listSeats(member.address);
    const probes = seats.map(async (seat) =>
      answering.some(({ header }) => header.member_id === seat.ID) &&
      (await servers.probeApi(addressOfSeat(seat)).catch(ignoringKube()))
        ? [seat]
        : [],
    );
    return new Seats(servers, networkIn(keys).api, { answering, seats, serving: (await Promise.all(probes)).flat() });
  }

  /** A learner has no vote to lose, so it counts as having left. */
  stateOf(name: string): ServerState {
    const seat = this.#seats.find((one) => one.name === name);
    if (!seat || seat.isLearner) return { lacks: 'vote', leavesEtcd: 'done' };
    const lacks = !this.#answers(seat) ? 'etcd' : this.#serving.has(seat) ? undefined : 'kube-apiserver';
    return { lacks, leavesEtcd: 'onRequest' };
  }

  /** The voters that have none of these names. */
  others(names: string[]): { voters: number; serving: number } {
    const voters = this.#seats.filter(({ name, isLearner }) => !isLearner && !names.includes(name));
    return { voters: voters.length, serving: voters.filter((seat) => this.#serving.has(seat)).length };
  }

  /** An API server stops with its etcd, so this does nothing while the server still has the API's address. */
  async leave(name: string): Promise<void> {
    const holder = await this.#servers.probeApi(this.#api);
    if (!holder.includes(name)) await this.remove((seat) => seat.name === name);
  }

  /** For those whose VMs are gone. */
  removeSilent(isMeant: (seat: Seat) => boolean): Promise<void> {
    return this.remove((seat) => isMeant(seat) && !this.#answers(seat));
  }

  async remove(isMeant: (seat: Seat) => boolean): Promise<void> {
    for (const seat of this.#seats.filter(isMeant)) {
      await this.#servers.removeSeat(seat, this.#answering);
      this.#seats = this.#seats.filter((one) => one !== seat);
    }
  }

  #answers({ ID }: Seat): boolean {
    return this.#answering.some(({ header }) => header.member_id === ID);
  }
}
