import { parseDocument } from 'yaml';
import { z } from 'zod';
import { STORABLE_NAME, type SecretData, type SecretKeyRef, type SecretRef } from '../core/connection.ts';
import { getOrAdd } from '../core/maps.ts';
import { MiB } from '../core/sizes.ts';
import { MAX_FILE_MIB, type LocalFiles } from './local-files.ts';
import {
  ignored,
  objectOf,
  stringMap,
  type ResourceKind,
  type ManifestObject,
  type ObjectSet,
  isUnfilledVariable,
} from './objects.ts';
import { didYouMean, type Report } from './problems.ts';
import { parseShape } from './shape.ts';

export const SECRET: ResourceKind = { group: '', kind: 'Secret', versions: ['v1'] };

export interface Secret {
  namespace: string;
  name: string;
  data: SecretData;
}

export interface SecretOptions {
  storedSecret(ref: SecretRef): SecretData | undefined;
  /** Deleting needs only names, so a missing Secret is no problem then. Default: `apply`. */
  purpose?: 'apply' | 'delete';
  /** Without these, no manifest may name a path. */
  localFiles?: LocalFiles;
}

export const KUBECONFIG_SUFFIX = '-kubeconfig';

const CREDENTIAL_PAIRS = [
  ['PROXMOX_USER', 'PROXMOX_PASSWORD'],
  ['PROXMOX_TOKENID', 'PROXMOX_SECRET'],
] as const;

/** The Secrets in the files and in the store. It remembers which of the former are needed. */
export class SecretSet {
  readonly #given = new Map<string, Secret & { report: Report }>();
  readonly #used = new Map<string, Secret>();
  /** For Secrets that are read key by key. */
  readonly #keysRead = new Map<string, Set<string>>();
  readonly #options: SecretOptions;
  readonly #isFilled: boolean;

  constructor(objects: ObjectSet, options: SecretOptions) {
    this.#options = options;
    this.#isFilled = objects.isFilled;
    for (const object of objects.all(SECRET)) {
      const { namespace, name, report } = object;
      const own = readData(object);
      const data = { ...own, ...readFiles(object, own, options) };
      this.#given.set(idOf(object), { namespace, name, data, report });
    }
  }

  /** Takes a Secret that need not exist. */
  use(ref: SecretRef): SecretData | undefined {
    const given = this.#given.get(idOf(ref));
    if (!given) return this.#stored(ref);
    this.#used.set(idOf(ref), { namespace: given.namespace, name: given.name, data: given.data });
    return given.data;
  }

  /** Takes a Secret that must exist. `report` is for the field that names it. Undefined: nothing more to check. */
  require(ref: SecretRef, report: Report): SecretData | undefined {
    const data = this.use(ref);
    if (this.#options.purpose === 'delete') return undefined;
    if (data) return data;
    const near = [...this.#given.values()].filter((secret) => secret.namespace === ref.namespace);
    const names = near.map((secret) => secret.name);
    const elsewhere = pairIn(this.#stored({ ...ref, namespace: 'default' }) ?? {})
      ? ` The one in the namespace default is not shared; \`slipway init -n ${ref.namespace}\` stores a token in this one.`
      : '';
    const cure = didYouMean(ref.name, names, `Add it to the files, in that namespace.${elsewhere}`);
    return void report.problem(`Secret ${idOf(ref)} is not in the files, and was not applied before. ${cure}`);
  }

  requireKey(ref: SecretKeyRef, report: Report): void {
    const data = this.require(ref, report);
    this.#markRead(ref, ref.key, 'format');
    const hasFault = this.#given.get(idOf(ref))?.data[ref.key] === UNREADABLE;
    if (data && !data[ref.key]?.length && !hasFault)
      report.problem(`Secret ${idOf(ref)} has nothing under "${ref.key}". Add it.`);
  }

  requireProxmoxCredentials(ref: SecretRef, report: Report): void {
    const data = this.require(ref, report);
    this.#markRead(ref, ...(pairIn(data ?? {}) ?? CREDENTIAL_PAIRS.flat()));
    const fault = data && credentialsFault(data, this.#isFilled);
    if (fault) (this.#given.get(idOf(ref))?.report ?? report).problem(`Secret ${idOf(ref)} ${fault}`);
  }

  /** Adds a key to a Secret that is made from part of a manifest. */
  add(ref: SecretKeyRef, content: Uint8Array): void {
    const data = { ...(this.#used.get(idOf(ref))?.data ?? this.#stored(ref)), [ref.key]: content };
    this.#used.set(idOf(ref), { namespace: ref.namespace, name: ref.name, data });
  }

  /** What is to be stored: Secrets that something refers to, new values for stored ones, kubeconfigs and bootstrap data. */
  needed(): Secret[] {
    for (const [id, { namespace, name, data, report }] of this.#given) {
      if (this.#used.has(id)) continue;
      const ref = { namespace, name };
      const stored = this.#stored(ref);
      if (stored && !credentialsFault(stored)) this.requireProxmoxCredentials(ref, report);
      else if (stored || name.endsWith(KUBECONFIG_SUFFIX) || data.value) this.use(ref);
      else report.note(`Secret ${id} is skipped: nothing refers to it. Apply it together with what does.`);
    }
    this.#noteUnreadKeys();
    return [...this.#used.values()];
  }

  #markRead(ref: SecretRef, ...keys: string[]): void {
    for (const key of keys) getOrAdd(this.#keysRead, idOf(ref), () => new Set()).add(key);
  }

  #noteUnreadKeys(): void {
    for (const [id, read] of this.#keysRead) {
      const { data = {}, report } = this.#given.get(id) ?? {};
      const unread = Object.keys(data).filter((key) => data[key]?.length && !read.has(key) && STORABLE_NAME.test(key));
      if (unread.length === 0) continue;
      const why = read.has('PROXMOX_USER') && 'PROXMOX_SECRET' in data ? ' A user and password win over a token.' : '';
      report?.note(`Secret ${id} has keys that nothing in these files reads: ${unread.join(', ')}.${why}`);
    }
  }

  /** A name that the store would refuse is reported where it is written, with its line. */
  #stored({ namespace, name }: SecretRef): SecretData | undefined {
    const storable = STORABLE_NAME.test(namespace) && STORABLE_NAME.test(name);
    return storable ? this.#options.storedSecret({ namespace, name }) : undefined;
  }
}

/** By its name or its content. A kubeconfig lies under `value` too, and must not be taken for bootstrap data. */
export function isKubeconfig({ name }: SecretRef, { value }: SecretData): boolean {
  if (name.endsWith(KUBECONFIG_SUFFIX)) return true;
  const text = new TextDecoder().decode(value);
  if (!text.includes('contexts')) return false;
  const document = parseDocument(text);
  return document.errors.length === 0 && document.has('clusters') && document.has('contexts');
}

const idOf = ({ namespace, name }: { namespace: string; name: string }): string => `${namespace}/${name}`;

export const secretSchema = objectOf({
  data: stringMap.default({}),
  stringData: stringMap.default({}),
  ...ignored('type', 'immutable', 'sops'),
});

function readData({ value, report }: ManifestObject): SecretData {
  const secret = parseShape(secretSchema, value, report);
  if (secret?.sops) report.at('sops').problem('shows that this Secret is encrypted. Decrypt it with `sops -d` first.');
  if (!secret || secret.sops) return {};
  if (secret.immutable) report.at('immutable').note('has no effect: each apply stores what the file holds.');
  const entries = (['data', 'stringData'] as const).flatMap((field) =>
    Object.entries(secret[field]).map(([key, text]): [string, Uint8Array] => {
      const at = report.at(field, key);
      if (!STORABLE_NAME.test(key)) at.problem('is no valid key. Use letters, digits, "-", "_", ".".');
      return [key, field === 'data' ? decodeBase64(text, at) : new TextEncoder().encode(text)];
    }),
  );
  return Object.fromEntries(entries);
}

export const FROM_FILE = 'slipway/from-file';

/** Stands for a file whose fault is reported, so that what uses the Secret is not blamed too. */
const UNREADABLE = new Uint8Array();

/** `slipway/from-file` holds `KEY=PATH`, or several with commas or line breaks between. */
function readFiles(
  { name, annotations, report }: ManifestObject,
  own: SecretData,
  { localFiles, purpose }: SecretOptions,
): SecretData {
  for (const key of Object.keys(annotations).filter((one) => one !== FROM_FILE)) {
    const meant = didYouMean(key, [FROM_FILE], '');
    if (meant) report.at('metadata', 'annotations', key).problem(`is not a known annotation. ${meant}`);
  }
  const at = report.at('metadata', 'annotations', FROM_FILE);
  const data: SecretData = {};
  for (const entry of annotations[FROM_FILE]?.trim().split(/\s*[,\n]\s*(?=[\w.-]+\s*=)/) ?? []) {
    const [, key = 'value', path] = /^([\w.-]+)\s*=\s*(.+)$/.exec(entry) ?? [];
    if (!path || !STORABLE_NAME.test(key)) at.problem('must be a key and a path, such as value=user-data.txt.');
    else if (Object.hasOwn({ ...own, ...data }, key))
      at.problem(`gives the key "${key}", which the Secret has already. Remove one.`);
    const file = path ? localFiles?.find(path, at) : undefined;
    const isTooLarge = file && file.size > MAX_FILE_MIB * MiB;
    if (isTooLarge) at.problem(`names ${path}, which is larger than ${MAX_FILE_MIB} MiB. Name a smaller file.`);
    const bytes = file && !isTooLarge ? file.read() : undefined;
    // A command that fails leaves such a file behind its `>`, and that must not replace what is stored.
    const isNoKubeconfig =
      bytes &&
      key === 'value' &&
      name.endsWith(KUBECONFIG_SUFFIX) &&
      !/\bclusters\b/.test(new TextDecoder().decode(bytes));
    const isAmiss = purpose !== 'delete' && (bytes?.length === 0 || isNoKubeconfig);
    if (isAmiss)
      at.problem(`names ${path}, which is ${bytes?.length ? 'no kubeconfig' : 'empty'}. Write that file again.`);
    data[key] = bytes && !isAmiss ? bytes : UNREADABLE;
  }
  return data;
}

function decodeBase64(text: string, report: Report): Uint8Array {
  const compact = text.replace(/\s/g, '');
  if (!z.base64().safeParse(compact).success) report.problem('is not base64. Encode it, or move it to stringData.');
  return new Uint8Array(Buffer.from(compact, 'base64'));
}

const textIn = (data: SecretData, key: string): string => new TextDecoder().decode(data[key]).trim();

/** As in CAPPX, a user and password win over a token, and an empty key is not there. */
const pairIn = (data: SecretData): (typeof CREDENTIAL_PAIRS)[number] | undefined =>
  CREDENTIAL_PAIRS.find((keys) => keys.every((key) => textIn(data, key)));

function credentialsFault(data: SecretData, isFilled = false): string | undefined {
  const text = (key: string): string => textIn(data, key);
  const pair = pairIn(data);
  if (!pair) {
    return 'has no usable credentials. Set PROXMOX_TOKENID and PROXMOX_SECRET, or PROXMOX_USER and PROXMOX_PASSWORD.';
  }
  // An unfilled variable is reported as that.
  if (pair[0] === 'PROXMOX_USER' || (!isFilled && isUnfilledVariable(text('PROXMOX_TOKENID')))) return undefined;
  if (!/^[^\s@]\S*@[^\s@!]+![\w.-]+$/.test(text('PROXMOX_TOKENID'))) {
    return 'has a malformed PROXMOX_TOKENID. Write it as user@realm!name, with the secret in PROXMOX_SECRET.';
  }
  if (/^[!-~]+$/.test(text('PROXMOX_SECRET'))) return undefined;
  return 'has spaces or stray characters in PROXMOX_SECRET. Copy it again; under "data" it must be in base64.';
}
