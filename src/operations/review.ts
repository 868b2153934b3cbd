// The read-only half of `apply`: what each object of the manifests would do to what exists.
import pLimit from 'p-limit';
import type { Problem } from '../manifests/index.ts';
import type { Manifests } from '../planners/from-files.ts';
import type { Entry } from '../manifests/reader.ts';
import { digestOf } from '../model/digest.ts';
import { FILE_SOURCE } from '../model/ids.ts';
import type { SecretRef } from '../model/secret.ts';
import { refuseIfAny } from './errors.ts';
import { argumentsFor, fileKinds, nameOf } from './kinds/index.ts';
import type { FileKind, Item, Kind, Review, Status } from './kinds/kind.ts';
import { CONCURRENCY, list, look, recordOf } from './lookup.ts';
import { ownedElsewhere } from './ownership.ts';
import { changedKeys, secretId } from './secrets.ts';
import type { Session } from './session.ts';

export interface Reviewed extends Review {
  kind: FileKind;
  entry: Entry<unknown>;
  /** Its running workflow. One that has ended, however it did, is started anew. */
  existing?: Item;
}

export function actionOf({ entry, existing, retrying }: Reviewed): 'created' | 'updated' | 'retried' | 'unchanged' {
  if (!existing) return 'created';
  if (existing.specDigest !== digestOf(entry.spec)) return 'updated';
  return retrying ? 'retried' : 'unchanged';
}

/** Holds what the reviews of one apply share. Make it before the new secrets are stored. */
export class Reviewer {
  readonly #session: Session;
  readonly #manifests: Manifests;
  readonly #options: ReviewOptions;
  readonly #changedKeys: Map<string, string[]>;
  readonly #listed = new Map<Kind, Promise<Item[]>>();

  constructor(session: Session, manifests: Manifests, options: ReviewOptions) {
    this.#session = session;
    this.#manifests = manifests;
    this.#options = options;
    this.#changedKeys = changedKeys(session, manifests.secrets);
  }

  /** Throws all the problems that it finds. */
  async reviewAll(): Promise<Reviewed[]> {
    const entries = fileKinds.flatMap((kind) => kind.entriesIn(this.#manifests).map((entry) => ({ kind, entry })));
    const reviews = await pLimit(CONCURRENCY).map(entries, ({ kind, entry }) => this.review(kind, entry));
    refuseIfAny(reviews.flatMap(({ problems }) => problems));
    for (const note of reviews.flatMap(({ notes }) => notes)) this.#options.onNote?.(note);
    return reviews;
  }

  async review(kind: FileKind, entry: Entry<unknown>): Promise<Reviewed> {
    const session = this.#session;
    const lookup = this.#options.offline ? undefined : await look(session, kind, entry.ref);
    const existing = lookup?.life === 'running' ? lookup.item : undefined;
    const objection = existing ? objectionTo(kind, existing) : await this.#namesake(kind, entry);
    if (objection) {
      return { kind, entry, existing, problems: [{ ...entry.location, field: '', message: objection }], notes: [] };
    }
    const review = await kind.review(entry, {
      existing: existing && { item: existing, record: () => recordOf(session, existing) },
      others: async <S extends Status>(wanted: Kind = kind) =>
        (await this.#list(wanted)).filter(({ source }) => source === FILE_SOURCE) as Item<S>[],
      changes: (secret) => this.#changes(secret),
      adopt: this.#options.adopt ?? false,
    });
    return { kind, entry, existing, ...review };
  }

  /** A file that repeats an object of a Kubernetes cluster would have two workflows contend for one VM. */
  async #namesake(kind: Kind, { ref }: Entry<unknown>): Promise<string | undefined> {
    const namesake = (await this.#list(kind)).find(
      ({ source, namespace, name }) => source !== FILE_SOURCE && namespace === ref.namespace && name === ref.name,
    );
    return namesake && ownedElsewhere(kind, namesake);
  }

  #list(kind: Kind): Promise<Item[]> {
    const items = this.#listed.get(kind) ?? (this.#options.offline ? Promise.resolve([]) : list(this.#session, kind));
    this.#listed.set(kind, items);
    return items;
  }

  #changes({ key, ...secret }: SecretRef & { key?: string }): boolean {
    const keys = this.#changedKeys.get(secretId(secret)) ?? [];
    return key === undefined ? keys.length > 0 : keys.includes(key);
  }
}

interface ReviewOptions {
  adopt?: boolean;
  /** There is no service to ask, so nothing is known to exist. */
  offline?: boolean;
  onNote?: (note: Problem) => void;
}

function objectionTo(kind: Kind, item: Item): string | undefined {
  if (item.phase !== 'Deleting') return ownedElsewhere(kind, item);
  return `${nameOf(item)} is being deleted. Apply it again once it is gone; \`slipway describe ${argumentsFor(item)}\` shows how far that is.`;
}
