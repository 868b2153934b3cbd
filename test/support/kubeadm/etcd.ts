// A real member of etcd, set up as kubeadm does it.
import { execFile } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { findKubeProgram } from '../kube-programs.ts';
import { startServer } from '../servers.ts';
import { call, fileFlags, sign, type Tls } from './pki.ts';
import type { Seed } from './seed.ts';

/** Undefined where etcd came from envtest's archive, which has neither. */
export async function findRestoreTool() {
  const folder = dirname(await findKubeProgram('etcd'));
  return ['etcdutl', 'etcdctl'].map((name) => join(folder, name)).find(existsSync);
}

export class EtcdMember {
  readonly name: string;
  readonly address: string;
  readonly #folder: string;
  readonly #tls: Tls;
  readonly #peerUrl: string;
  #peers: string;
  #state = 'new';
  #id: string;
  #process: Awaited<ReturnType<typeof startServer>>;

  constructor({ settings, address }: Seed, folder: string, tls: Tls) {
    this.name = settings.NAME;
    this.address = address;
    this.#folder = folder;
    this.#tls = tls;
    this.#peerUrl = `https://${address}:2380`;
    this.#peers = `${this.name}=${this.#peerUrl}`;
  }

  static async prepare(seed: Seed, folder: string) {
    const tls = await sign(seed, 'etcd/ca', `CN=${seed.settings.NAME}`, [seed.address, '127.0.0.1']);
    return new EtcdMember(seed, folder, tls);
  }

  ask = (path: string, body = {}) => call(this.#tls, 'POST', `https://${this.address}:2379/v3/${path}`, body);

  /** etcd's own tool checks the snapshot's hash. */
  async restore(snapshot: Buffer) {
    const file = join(this.#folder, 'snapshot.db');
    writeFileSync(file, snapshot);
    await promisify(execFile)(await findRestoreTool(), ['snapshot', 'restore', file, ...this.#identity()]);
  }

  /** etcd refuses this until all its members have been connected for some seconds. */
  async addAsLearner(through: EtcdMember) {
    const isOwn = ({ peerURLs }) => peerURLs.includes(this.#peerUrl);
    let { members } = await through.ask('cluster/member/list');
    if (!members.some((member) => isOwn(member) && !member.name))
      ({ members } = await through.ask('cluster/member/add', { peerURLs: [this.#peerUrl], isLearner: true }));
    this.#id = members.find(isOwn).ID;
    this.#peers = members.map((member) => `${member.name ?? this.name}=${member.peerURLs[0]}`).join();
    this.#state = 'existing';
  }

  promote = (through: EtcdMember) => through.ask('cluster/member/promote', { ID: this.#id });

  /** It does not wait for a majority, which may need the next member too. */
  async start() {
    const { ca, cert, key } = this.#tls;
    const files = { 'trusted-ca-file': ca, 'cert-file': cert, 'key-file': key };
    const tls = fileFlags(this.#folder, files).concat('--client-cert-auth');
    const clientUrl = `https://${this.address}:2379`;
    const args = [
      ...[...this.#identity(), `--initial-cluster-state=${this.#state}`, `--listen-peer-urls=${this.#peerUrl}`],
      ...[`--listen-client-urls=${clientUrl}`, `--advertise-client-urls=${clientUrl}`, '--unsafe-no-fsync'],
      ...[...tls, ...tls.map((flag) => flag.replace('--', '--peer-'))],
    ];
    this.#process = await startServer(await findKubeProgram('etcd'), args, () => Promise.resolve(true));
  }

  stop = () => this.#process?.kill();
  output = () => this.#process?.output();

  #identity = () => [
    ...[`--name=${this.name}`, `--data-dir=${join(this.#folder, 'etcd')}`, `--initial-cluster=${this.#peers}`],
    `--initial-advertise-peer-urls=${this.#peerUrl}`,
  ];
}
