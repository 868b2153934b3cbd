import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { findLogin } from '../../client/login.ts';
import { names } from '../../manifests/objects.ts';
import { ADD_OWN_STORAGE } from '../../operations/doctor/resources.ts';
import { InputError } from '../../operations/errors.ts';
import {
  parseAuthority,
  parseEndpoint,
  parseFingerprint,
  secretOf,
  type Access,
  type ClusterFacts,
} from '../../operations/init/inspect.ts';
import { firstManifest, parseNetwork, type FirstNetwork } from '../../operations/init/manifest.ts';
import { checkName } from '../../operations/kinds/index.ts';
import { ask, confirm, printNote, perform } from '../session.ts';
import { formatTable } from '../table.ts';

interface Flags {
  url?: string;
  tokenId?: string;
  fingerprint?: string;
  ca?: string;
  sshKey?: string;
  kubernetes?: boolean;
  api?: string;
  addresses?: string;
  gateway?: string;
  name: string;
  namespace?: string;
  output: string;
}

export async function run(flags: Flags): Promise<void> {
  const { output } = flags;
  const name = checkName(flags.name);
  const { namespace } = flags;
  if (namespace !== undefined && !names.namespace.safeParse(namespace).success)
    throw new InputError(`"${namespace}" is not a valid namespace. Use lower-case letters, digits and "-".`);
  if (existsSync(output)) throw new InputError(`${output} exists. Remove it, or name another file with --output.`);
  const sshKeys = flags.sshKey === undefined ? [] : await readPublicKeys(flags.sshKey);
  const network = await networkOf(flags);
  const given = await accessOf(flags);

  const { access, facts } = await reach(given);
  console.error(summaryOf(facts));
  await writeFile(output, firstManifest(name, access, facts, { sshKeys, network, namespace }), { flag: 'wx' }).catch(
    cannot('written', output),
  );
  const folder = await perform('storeProxmoxToken', { secret: access.secret }).catch(async (error: unknown) => {
    await rm(output);
    throw error;
  });
  for (const note of notesOn(facts, output)) printNote(note);
  console.log(
    `Wrote ${output}, and stored the token under ${folder}${findLogin(process.env) ? ' on the server' : ''}. Next:`,
  );
  console.log(`  slipway doctor -f ${output}\n  slipway apply -f ${output}`);
  if (network) console.log(`  slipway kubeconfig ${name}${namespace ? ` -n ${namespace}` : ''} > ${name}.kubeconfig`);

  if (sshKeys.length === 0 && !network)
    printNote(`To log in to the machine, first add your public SSH key to ${output}.`);
}

function notesOn({ others, pinned, hasOwnStorage }: ClusterFacts, output: string): string[] {
  const unreached = others.filter(({ endpoint }) => !endpoint);
  return [
    ...unreached.map(
      ({ host }) =>
        `${host} could not be reached directly, so its calls will go through another host. If it has an address that ` +
        `works from here, add that to serverRef.fallbackEndpoints in ${output}; \`slipway doctor\` then checks it.`,
    ),
    ...pinned.map(
      (endpoint) =>
        `No known authority signed the certificate of ${new URL(endpoint).host}, so it is trusted only until it is ` +
        'renewed. To trust the authority that signed it, run `slipway init` with --ca FILE.',
    ),
    ...(hasOwnStorage
      ? []
      : [
          "The token sees no storage that is for Slipway's seeds and images alone. On any other, the right to delete " +
            `a seed also deletes backups. Add one with \`${ADD_OWN_STORAGE}\`, and name it in spec.storage in ` +
            `${output}; \`slipway doctor\` prints the rest.`,
        ]),
  ];
}

/** The secret is no flag, since other users can read a command line. */
async function accessOf({
  url,
  tokenId,
  fingerprint,
  ca: caFile,
  name,
  namespace = 'default',
}: Flags): Promise<Access> {
  const { env } = process;
  const pinned = fingerprint ?? (env.PROXMOX_FINGERPRINT || undefined);
  const pin = pinned === undefined ? undefined : parseFingerprint(pinned);
  const ca = caFile && parseAuthority(await readFile(caFile, 'utf8').catch(cannot('read', caFile)));
  const endpoint = parseEndpoint(url || env.PROXMOX_URL || (await need('--url', 'Proxmox URL (such as pve1:8006): ')));
  const id = tokenId || env.PROXMOX_TOKENID || (await need('--token-id', 'API token ID (user@realm!name): '));
  const secret = env.PROXMOX_SECRET || (await need('the variable PROXMOX_SECRET', 'Its secret: ', { hidden: true }));
  return { endpoint, fingerprint: pin, ca, secret: secretOf({ namespace, name: `${name}-proxmox` }, id, secret) };
}

/** Undefined without --kubernetes. No API tells which addresses of a network are free, so a person must. */
async function networkOf({ kubernetes, ...given }: Flags): Promise<FirstNetwork | undefined> {
  if (!kubernetes && (given.api ?? given.addresses ?? given.gateway))
    throw new InputError('--api, --addresses and --gateway go only with --kubernetes.');
  if (!kubernetes) return undefined;
  const api = given.api ?? (await need('--api', "A free address for the cluster's API (such as 192.0.2.9): "));
  const isAsked = given.api === undefined && given.addresses === undefined;
  const addresses = isAsked
    ? await ask('Free addresses for its nodes (such as 192.0.2.10-192.0.2.49/24; none for DHCP): ')
    : given.addresses;
  const gateway = addresses ? (given.gateway ?? (await need('--gateway', 'Their gateway: '))) : given.gateway;
  return parseNetwork({ api, addresses, gateway });
}

async function need(source: string, question: string, options?: { hidden: boolean }): Promise<string> {
  if (!process.stdin.isTTY) throw new InputError(`There is no terminal to ask on. Give ${source}.`);
  const answer = await ask(question, options);
  if (!answer) throw new InputError('There was no answer, so nothing was written.');
  return answer;
}

async function reach(access: Access): Promise<{ access: Access; facts: ClusterFacts }> {
  const facts = await perform('inspect', access);
  if (!('untrusted' in facts)) return { access, facts };
  const shown = `${new URL(access.endpoint).host} shows a certificate with the SHA-256 fingerprint ${facts.untrusted}`;
  if (access.fingerprint) throw new InputError(`${shown}, not the one given. The token was not sent.`);
  const advice = "Compare it with the host's System > Certificates page.";
  if (!process.stdin.isTTY) throw new InputError(`${shown}. ${advice} If they match, give it as --fingerprint.`);
  console.error(
    `${shown}\n${advice} If they match, Slipway trusts this host, and the cluster's root authority that it names.`,
  );
  if (!(await confirm('Do they match?'))) throw new InputError('The token was not sent, and nothing was written.');
  return reach({ ...access, fingerprint: facts.untrusted });
}

function summaryOf({ version, hosts, storages, bridges, tls }: ClusterFacts): string {
  const listed = (names: string[]): string => names.join(', ') || 'none that the token sees; `slipway doctor` says why';
  const rows = [
    ['Hosts', listed(hosts.map(({ name, unavailable }) => (unavailable ? `${name} (${unavailable})` : name)))],
    ['Storages for disks', listed(storages.images)],
    ['Storages for images', listed(storages.import)],
    ['Storages for seeds', listed(storages.iso)],
    ['Bridges', listed(bridges)],
    ...(tls.ca?.match(/-+BEGIN[^]*?END CERTIFICATE-+/g) ?? []).map((pem) => [
      'Trusted authority',
      new X509Certificate(pem).fingerprint256,
    ]),
  ];
  return formatTable([['Proxmox VE', version], ...rows], { stream: process.stderr, titles: [] });
}

async function readPublicKeys(path: string): Promise<string[]> {
  const lines = (await readFile(path, 'utf8').catch(cannot('read', path))).split('\n').map((line) => line.trim());
  const keys = lines.filter((line) => line && !line.startsWith('#'));
  if (keys.length > 0 && keys.every((key) => /^(ssh|ecdsa|sk)-\S+ AAAA\S+/.test(key))) return keys;
  throw new InputError(`${path} is no public SSH key. Give --ssh-key the file that ends in .pub.`);
}

const cannot =
  (done: string, path: string) =>
  ({ code }: NodeJS.ErrnoException): never => {
    throw new InputError(`${path} cannot be ${done} (${code}).`);
  };
