import { FILE_SOURCE, type ObjectRef } from '../../core/ids.ts';
import type { OSImageSummary } from '../../integrations/rancher/record.ts';
import { InputError } from '../errors.ts';
import type { FileKind, Item, Kind } from './kind.ts';
import { kubernetes } from './kubernetes.ts';
import { machines } from './machine.ts';
import { pools } from './pool.ts';
import { workers } from './worker.ts';

export const osimages: Kind<ObjectRef, OSImageSummary> = {
  name: 'osimage',
  plural: 'osimages',
  workflowType: 'managedOSImage',
  ownerOf: () => undefined,
  stateOf({ phase }) {
    if (phase === 'Delivered' || phase === 'Idle') return 'done';
    return ['Failed', 'Held', 'Paused'].includes(phase) ? 'failed' : 'waiting';
  },
  // It follows every change by itself, so there is never anything to retry.
  hasSomethingToRetry: () => false,
  secretsOf: () => [],
  ownSecrets: () => [],
};

/** Every kind that the operations know, by the name that `get` takes. */
export const KINDS = { machines, pools, kubernetes, workers, osimages };

export type KindName = keyof typeof KINDS;

export type ItemOf<Name extends KindName> = Item<Parameters<(typeof KINDS)[Name]['stateOf']>[0]>;

const allKinds: Kind[] = Object.values(KINDS);

export const fileKinds = allKinds.filter((kind): kind is FileKind => 'plan' in kind);

/** Takes the singular or the plural. */
export function kindNamed(name: string): Kind {
  const kind = allKinds.find((kind) => [kind.name, kind.plural].includes(name.toLowerCase()));
  if (kind) return kind;
  throw new InputError(
    `There is no kind "${name}". Use one of: ${allKinds.map(({ plural }) => plural).join(', ')}; get also takes clusters, hosts, backups and volumes.`,
  );
}

/** Kubernetes' rule for names. It also keeps a name from meaning anything in a query, an id or a path. */
export function checkName(name: string, what = 'name'): string {
  if (/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/.test(name)) return name;
  throw new InputError(`"${name}" is not a valid ${what}. Use lower-case letters, digits, "-" and ".".`);
}

/** Reads `web-1` as a machine, and `pool/web` and the like as the others. */
export function parseName(text: string, namespace = 'default'): { kind: Kind; ref: ObjectRef } {
  const slash = text.indexOf('/');
  return {
    kind: kindNamed(slash < 0 ? machines.name : text.slice(0, slash)),
    ref: { source: FILE_SOURCE, namespace: checkName(namespace, 'namespace'), name: checkName(text.slice(slash + 1)) },
  };
}

/** Each of them once. */
export const parseNames = (texts: string[], namespace?: string): { kind: Kind; ref: ObjectRef }[] =>
  [...new Set(texts)].map((text) => parseName(text, namespace));

/** The inverse of `parseName`. */
export const nameOf = ({ kind, name }: { kind: string; name: string }): string =>
  kind === machines.name ? name : `${kind}/${name}`;

/** What to type after a command to name this object. */
export const argumentsFor = (object: { kind: string; namespace: string; name: string }): string =>
  object.namespace === 'default' ? nameOf(object) : `${nameOf(object)} -n ${object.namespace}`;
