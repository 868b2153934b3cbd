// Learns what a first manifest needs from a Proxmox cluster. It only reads.
import type { TlsTrust } from '../../core/connection.ts';
import { ReasonError } from '../../core/reasons.ts';
import { OWN_STORAGE, type Host } from '../../core/scheduler/inventory.ts';
import { readCertificates, readEndpoint, readFingerprint } from '../../manifests/cluster-api/connection.ts';
import { check, type Report } from '../../manifests/problems.ts';
import type { Secret } from '../../manifests/secrets.ts';
import { hasReason } from '../../proxmox/client/errors.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import { certificateAt, UntrustedCertificate } from '../../proxmox/client/tls.ts';
import { parseCredentials } from '../../proxmox/client/transport.ts';
import { readInventory } from '../../proxmox/hosts/inventory.ts';
import { takesOnlyOurFiles } from '../doctor/resources.ts';
import { InputError } from '../errors.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { otherEndpoints, type HostEndpoint, chooseTrust, type ChosenTrust } from './endpoints.ts';
import { refuseOtherToken } from './token.ts';

export interface Access {
  endpoint: string;
  /** Of the certificate that a person has confirmed. Unset where an authority vouches for it. */
  fingerprint?: string;
  /** An authority of the user's own, as PEM. */
  ca?: string;
  secret: Secret;
}

/** Each list has first what most hosts have. */
export interface ClusterFacts extends ChosenTrust {
  version: string;
  hosts: Host[];
  others: Omit<HostEndpoint, 'certificate'>[];
  storages: Record<'images' | 'iso' | 'import', string[]>;
  /** Whether the first storages for images and seeds take nothing else, such as backups. */
  hasOwnStorage: boolean;
  bridges: string[];
}

/** These take what a manifest's fields take. */
export const parseEndpoint = (text: string): string => parseAs('The URL', (report) => readEndpoint(text, report));
export const parseFingerprint = (text: string): string =>
  parseAs('--fingerprint', (report) => readFingerprint(text, report));
export const parseAuthority = (text: string): string => parseAs('--ca', (report) => readCertificates(text, report));

function parseAs(what: string, read: (report: Report) => string | undefined): string {
  const { value, problems } = check(read);
  if (value === undefined) throw new InputError(`${what} ${problems[0]?.message}`);
  return value;
}

export function secretOf(ref: { namespace: string; name: string }, tokenId: string, secret: string): Secret {
  const data = { PROXMOX_TOKENID: Buffer.from(tokenId.trim()), PROXMOX_SECRET: Buffer.from(secret.trim()) };
  try {
    parseCredentials(data, ref);
  } catch {
    throw new InputError('That is no API token. Its ID is like slipway@pve!cli, and its secret is one word.');
  }
  return { ...ref, data };
}

/** If the certificate is not trusted, nothing has been sent, and its fingerprint is returned. */
export function inspect(
  session: Session,
  { endpoint, fingerprint, ca, secret }: Access,
): Promise<ClusterFacts | { untrusted: string }> {
  refuseOtherToken(session, secret);
  return withProxmox(session, [secret], async (clients) => {
    const tls = fingerprint ? { fingerprints: [fingerprint] } : { ca, publicAuthorities: true };
    const api = await clients.connect({ endpoints: [endpoint], tls, credentials: secret });
    try {
      const version = await api.version();
      const { hosts } = await readInventory(api);
      const others = await otherEndpoints(api, endpoint);
      const trust = await lastingTrust(api, { endpoint, tls, ca }, others);
      return { version, others: others.map(({ host, endpoint }) => ({ host, endpoint })), ...trust, ...factsOf(hosts) };
    } catch (error) {
      if (error instanceof UntrustedCertificate) return { untrusted: error.fingerprint };
      // The usual cure names a Secret, and there is none yet.
      if (hasReason(error, 'AuthenticationFailed')) throw new ReasonError(error.reason, rejection(endpoint));
      throw error;
    }
  });
}

/** The root authority is read over the connection that is trusted already, so it is the cluster's own. */
async function lastingTrust(
  api: ProxmoxApi,
  { endpoint, tls, ca }: { endpoint: string; tls: TlsTrust; ca?: string },
  others: HostEndpoint[],
): Promise<ChosenTrust> {
  const [root, certificate] = await Promise.all([api.rootCertificate(), certificateAt(new URL(endpoint), tls)]);
  if (!certificate)
    throw new ReasonError('ProxmoxUnreachable', `${new URL(endpoint).host} stopped answering. Run the command again.`);
  const reached = others.flatMap(({ endpoint, certificate }) =>
    endpoint && certificate ? { endpoint, certificate } : [],
  );
  const authorities = [root && check((report) => readCertificates(root, report)).value, ca];
  return chooseTrust(
    [{ endpoint, certificate }, ...reached],
    authorities.flatMap((pem) => pem || []),
  );
}

const rejection = (endpoint: string): string =>
  `${new URL(endpoint).host} rejected the token. Check its ID and its secret, and run \`slipway init\` again.`;

function factsOf(hosts: Host[]): Omit<ClusterFacts, 'version' | 'others' | keyof ChosenTrust> {
  const active = hosts.flatMap(({ storages }) => storages).filter((storage) => storage.active);
  const roomiestFirst = active.toSorted((a, b) => b.availableBytes - a.availableBytes);
  const taking = (content: string): string[] =>
    commonestFirst(roomiestFirst.filter((storage) => storage.content.includes(content)).map(({ name }) => name));
  const isOwn = (name?: string): boolean => active.some((one) => one.name === name && takesOnlyOurFiles(one));
  const fitness = (name: string): number => (name === OWN_STORAGE ? 2 : Number(isOwn(name)));
  const [iso = [], images = []] = ['iso', 'import'].map((content) =>
    taking(content).sort((a, b) => fitness(b) - fitness(a)),
  );
  return {
    hosts,
    storages: { images: taking('images'), iso, import: images },
    hasOwnStorage: isOwn(iso[0]) && isOwn(images[0]),
    bridges: commonestFirst(hosts.flatMap(({ bridges = [] }) => bridges).sort((a, b) => rank(a) - rank(b))),
  };
}

/** The installer's bridge is the one likeliest to have DHCP. */
const rank = (bridge: string): number => (bridge === 'vmbr0' ? 0 : 1);

function commonestFirst(names: string[]): string[] {
  const occurrences = (name: string): number => names.filter((each) => each === name).length;
  return [...new Set(names)].sort((a, b) => occurrences(b) - occurrences(a));
}
