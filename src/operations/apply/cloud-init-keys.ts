// A spec names its inline `cloudInit` by a key that is made from the text and the home's salt. Under another salt the
// same text gets another key, which would look like an edit. So an object keeps the key that it has, unless its text
// is known to have changed.
import pLimit from 'p-limit';
import type { SecretKeyRef } from '../../core/connection.ts';
import { digestOf } from '../../core/digest.ts';
import { poolsOf } from '../../core/kubernetes/spec.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import { checkOf } from '../../core/seed/use.ts';
import type { Manifests } from '../../integrations/manifests.ts';
import type { Entry } from '../../manifests/index.ts';
import type { Problem } from '../../manifests/problems.ts';
import { keepOnRecord, readHomeRecord } from '../../temporal/records.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import { nameFrom } from '../../worker/home/store-identity.ts';
import { argumentsFor, KINDS, nameOf } from '../kinds/index.ts';
import type { Item, Kind } from '../kinds/kind.ts';
import { list, look, recordOf } from '../lookup.ts';
import { secretId } from '../secrets.ts';
import type { Session } from '../session.ts';

/** How many of a pool's members are asked what they booted with. */
const MEMBERS_ASKED = 3;

/** A machine or pool of the files that has inline `cloudInit`. */
interface Owner {
  kind: Kind;
  entry: Entry<unknown>;
  vm: VmSpec;
  cloudInit: SecretKeyRef;
}

/** What Temporal has of an owner. */
interface Applied {
  key: string;
  createdAt: string;
  /** The owner itself, or a few of its members. */
  machines(): Promise<MachineRecord[]>;
}

const ownersIn = ({ machines, pools, kubernetes }: Manifests): Owner[] =>
  [
    ...machines.map((entry) => ({ kind: KINDS.machines, entry, vm: entry.spec.vm })),
    ...[
      ...pools,
      ...kubernetes.flatMap(({ ref, spec, location }) =>
        poolsOf(spec).map((pool) => ({ ref: { ...ref, name: pool.name }, spec: pool.spec, location })),
      ),
    ].map((entry) => ({ kind: KINDS.pools, entry, vm: entry.spec.template.vm })),
  ].flatMap(({ vm, ...owner }) => (vm.cloudInit ? [{ ...owner, vm, cloudInit: vm.cloudInit }] : []));

const saltName = (salt: Uint8Array): string => nameFrom(Buffer.from(salt).toString('hex'));

/** Call it before anything is started. An object that is younger than this record has keys of this salt alone. */
export async function recordSalt(session: Session, manifests: Manifests, salt: Uint8Array): Promise<void> {
  if (ownersIn(manifests).length > 0) await keepOnRecord(await session.temporal(), 'salt', [saltName(salt)]);
}

/** Changes `manifests`, so that each unchanged text has its old key and is stored under it. Returns notes. */
export async function keepCloudInitKeys(session: Session, manifests: Manifests, salt: Uint8Array): Promise<Problem[]> {
  const owners = ownersIn(manifests);
  if (owners.length === 0) return [];
  const keys = new CloudInitKeys(session, manifests, salt);
  const choices = await pLimit(CONCURRENCY).map(owners, async (owner) => ({ owner, ...(await keys.choose(owner)) }));

  const texts = new Map<string, Record<string, Uint8Array>>();
  for (const { owner, key } of choices) {
    const id = secretId(owner.cloudInit);
    texts.set(id, { ...texts.get(id), [key]: keys.textOf(owner) });
    owner.vm.cloudInit = { ...owner.cloudInit, key };
  }
  for (const secret of manifests.secrets) secret.data = texts.get(secretId(secret)) ?? secret.data;
  return choices.filter(({ isAssumed }) => isAssumed).map(({ owner }) => noteAssumption(owner));
}

function noteAssumption({ kind, entry: { ref, location } }: Owner): Problem {
  const object = { kind: kind.name, ...ref };
  const message =
    `This home lacks the cloudInit that ${nameOf(object)} was applied with, so the one in the files is taken to be ` +
    `the same. If you have edited it, apply the files, and then run \`slipway replace ${argumentsFor(object)}\`.`;
  return { ...location, field: '', message };
}

class CloudInitKeys {
  readonly #session: Session;
  readonly #given: Map<string, Record<string, Uint8Array>>;
  readonly #salt: Uint8Array;
  #machines: Promise<Item[]> | undefined;

  constructor(session: Session, { secrets }: Manifests, salt: Uint8Array) {
    this.#session = session;
    this.#given = new Map(secrets.map((secret) => [secretId(secret), secret.data]));
    this.#salt = salt;
  }

  textOf = ({ cloudInit }: Owner): Uint8Array => this.#read(cloudInit) ?? new Uint8Array();

  async choose(owner: Owner): Promise<{ key: string; isAssumed?: boolean }> {
    const stored = this.#session.secrets.readSync(owner.cloudInit) ?? {};
    const text = this.textOf(owner);
    const ofSameText = Object.entries(stored).flatMap(([key, value]) => (Buffer.compare(value, text) ? [] : [key]));
    const own = owner.cloudInit.key;
    const applied = await this.#applied(owner, [own, ...ofSameText]);
    if (!applied) return { key: own };
    const { key } = applied;
    if (key === own || ofSameText.includes(key)) return { key };
    // An edit that is taken back finds its earlier key, and with it the members that still have that text.
    const edited = { key: ofSameText[0] ?? own };
    if (stored[key]) return edited;

    const checks = (await applied.machines()).flatMap(({ spec, claim }) =>
      spec.vm.cloudInit?.key === key ? (claim?.seedCheck ?? []) : [],
    );
    const isSameSeed = checks.includes(this.#seedCheckOf(owner));
    if (isSameSeed) return { key };
    // Bootstrap data may change under a built machine, and then its seed differs though its cloudInit does not.
    const isOtherSeed = checks.length > 0 && !owner.vm.bootstrap;
    return isOtherSeed || (await this.#hasOnlyThisSalt(applied)) ? edited : { key, isAssumed: true };
  }

  /** `likely` are keys that the status can confirm, with no worker to ask. */
  async #applied(owner: Owner, likely: string[]): Promise<Applied | undefined> {
    const { kind, entry, vm, cloudInit } = owner;
    const lookup = await look(this.#session, kind, entry.ref);
    const isPool = kind === KINDS.pools;
    const recordsOf = (items: Item[]): Promise<MachineRecord[]> =>
      Promise.all(items.map((item) => recordOf(this.#session, item) as Promise<MachineRecord>));
    if (lookup.life !== 'running') {
      // The members of a pool whose workflow was ended live on.
      const members = isPool ? await this.#newestMembers(entry) : [];
      const records = await recordsOf(members);
      const key = records[0]?.spec.vm.cloudInit?.key;
      return key
        ? { key, createdAt: members[0]?.createdAt ?? '', machines: () => Promise.resolve(records) }
        : undefined;
    }
    const { item } = lookup;
    const digestWith = (key: string): string => {
      const withKey = { vm: { ...vm, cloudInit: { ...cloudInit, key } } };
      const spec = entry.spec as { template?: object };
      return digestOf(isPool ? { ...spec, template: { ...spec.template, ...withKey } } : { ...spec, ...withKey });
    };
    const key = likely.find((one) => digestWith(one) === item.specDigest) ?? (await this.#keyOnRecord(item));
    const machines = async (): Promise<MachineRecord[]> =>
      recordsOf(isPool ? await this.#newestMembers(entry) : [item]);
    return key ? { key, createdAt: item.createdAt, machines } : undefined;
  }

  async #keyOnRecord(item: Item): Promise<string | undefined> {
    const spec = (await recordOf(this.#session, item)).spec as { vm: VmSpec } | { template: { vm: VmSpec } };
    return ('template' in spec ? spec.template : spec).vm.cloudInit?.key;
  }

  async #newestMembers({ ref: { source, namespace, name } }: Entry<unknown>): Promise<Item[]> {
    this.#machines ??= list(this.#session, KINDS.machines, { source });
    return ((await this.#machines) as Item<MachineStatus>[])
      .filter((machine) => machine.namespace === namespace && machine.pool === name)
      .sort((a, b) => b.createdAt.localeCompare(a.createdAt))
      .slice(0, MEMBERS_ASKED);
  }

  /** Then the same text would have given the same key. */
  async #hasOnlyThisSalt({ createdAt }: Applied): Promise<boolean> {
    const record = await readHomeRecord(await this.#session.temporal(), 'salt');
    return !!record?.names.includes(saltName(this.#salt)) && record.since <= new Date(createdAt);
  }

  #seedCheckOf(owner: Owner): string {
    const data = owner.vm.bootstrap && this.#read(owner.vm.bootstrap);
    return checkOf({ bootstrap: data && { data }, cloudInit: Buffer.from(this.textOf(owner)).toString() });
  }

  #read(ref: SecretKeyRef): Uint8Array | undefined {
    return (this.#given.get(secretId(ref)) ?? this.#session.secrets.readSync(ref))?.[ref.key];
  }
}
