// Slipway's direct line to a cluster's servers: each one's API server, and its etcd through the JSON gateway.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import type { TLSSocket } from 'node:tls';
import { z } from 'zod';
import type { SecretData } from '../../core/connection.ts';
import { textIn } from '../../core/kubernetes/home.ts';
import { API_PORT } from '../../core/kubernetes/node.ts';
import { parseJson } from '../../core/schema.ts';
import { ignoringKube, KubeError } from '../errors.ts';

const ETCD_PORT = 2379;
/** For how long a server may be silent. */
const SILENCE_MS = { probe: 5_000, change: 20_000 };

const seatSchema = z.object({
  ID: z.string(),
  /** Empty until it has started. */
  name: z.string().default(''),
  peerURLs: z.array(z.string()),
  isLearner: z.boolean().default(false),
});
export type Seat = z.infer<typeof seatSchema>;

const statusSchema = z.object({
  header: z.object({ member_id: z.string() }),
  leader: z.string().optional(),
  raftIndex: z.coerce.number(),
  isLearner: z.boolean().default(false),
});

/** One etcd that answers. */
export type EtcdStatus = z.infer<typeof statusSchema> & { address: string };

const chunkSchema = z.object({ result: z.object({ blob: z.string().default('') }) });

export const addressOfSeat = ({ peerURLs: [url = ''] }: Seat): string => new URL(url).hostname;

/** It throws `KubeError`. */
export class Servers {
  readonly #keys: SecretData;

  constructor(keys: SecretData) {
    this.#keys = keys;
  }

  /** The names that the certificate is for, among them its server's. It fails unless that API server is ready. */
  async probeApi(address: string): Promise<string[]> {
    const response = await this.#send({ address, port: API_PORT, path: '/readyz' });
    const { subjectaltname = '' } = (response.socket as TLSSocket).getPeerCertificate();
    response.destroy();
    return subjectaltname.split(', ').map((name) => name.replace(/^DNS:/, ''));
  }

  /** Those that answer, with the one that knows most first. */
  async probeEtcd(addresses: string[]): Promise<EtcdStatus[]> {
    const answers = [...new Set(addresses)].map(async (address) => {
      const status = await this.#call(address, 'maintenance/status').catch(ignoringKube());
      return status ? [{ ...statusSchema.parse(status), address }] : [];
    });
    return (await Promise.all(answers))
      .flat()
      .sort((a, b) => Number(a.isLearner) - Number(b.isLearner) || b.raftIndex - a.raftIndex);
  }

  async listSeats(address: string): Promise<Seat[]> {
    return z.object({ members: z.array(seatSchema) }).parse(await this.#call(address, 'cluster/member/list')).members;
  }

  /** etcd itself refuses if that would cost it its majority. A leader hands over first, which spares an election. */
  async removeSeat({ ID }: Seat, answering: EtcdStatus[]): Promise<void> {
    const [going] = answering.filter(({ header }) => header.member_id === ID);
    const [other] = answering.filter((one) => one !== going && !one.isLearner);
    if (!other) throw new KubeError('Unavailable', 'no other member of etcd answers');
    if (going?.leader === ID)
      await this.#call(going.address, 'maintenance/transfer-leadership', { targetID: other.header.member_id });
    await this.#call(other.address, 'cluster/member/remove', { ID });
  }

  /** A member gives one even without a majority. */
  async *snapshot(address: string): AsyncGenerator<Uint8Array> {
    const input = await this.#send(
      { address, port: ETCD_PORT, path: '/v3/maintenance/snapshot', body: {} },
      SILENCE_MS.change,
    );
    for await (const line of createInterface({ input })) {
      const chunk = chunkSchema.safeParse(parseJson(line)).data;
      if (!chunk) throw new KubeError('Unavailable', `etcd at ${address} broke its snapshot off`);
      yield Buffer.from(chunk.result.blob, 'base64');
    }
  }

  async #call(address: string, path: string, body?: object): Promise<unknown> {
    const response = await this.#send(
      { address, port: ETCD_PORT, path: `/v3/${path}`, body: body ?? {} },
      body && SILENCE_MS.change,
    );
    return parseJson(await text(response).catch(unavailable(address)));
  }

  async #send({ address, port, path, body }: Call, timeout = SILENCE_MS.probe): Promise<IncomingMessage> {
    const read = (name: string): string => textIn(this.#keys, name);
    const tls =
      port === ETCD_PORT
        ? { ca: read('etcd-ca.crt'), cert: read('etcd-client.crt') }
        : { ca: read('ca.crt'), cert: read('client.crt'), servername: 'kubernetes' };
    const options = { host: address, port, path, method: body ? 'POST' : 'GET', timeout, agent: false };
    const outgoing = request({ ...options, ...tls, key: read('client.key') });
    outgoing.on('timeout', () => outgoing.destroy(new Error('it took too long'))).on('error', () => undefined);
    outgoing.end(body && JSON.stringify(body));
    const [response] = (await once(outgoing, 'response').catch(unavailable(address))) as [IncomingMessage];
    if (response.statusCode === 200) return response;
    const answer = await text(response).catch(() => '');
    const { message } = z.object({ message: z.string() }).safeParse(parseJson(answer)).data ?? {};
    throw new KubeError('Unavailable', `${address}: ${message ?? `it answered ${response.statusCode}`}`);
  }
}

interface Call {
  address: string;
  port: number;
  path: string;
  body?: object;
}

const unavailable =
  (address: string) =>
  ({ message }: Error): never => {
    throw new KubeError('Unavailable', message.includes(address) ? message : `${address}: ${message}`);
  };
