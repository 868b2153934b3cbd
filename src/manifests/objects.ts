import { z } from 'zod';
import type { Document } from './documents.ts';
import { createReport, didYouMean, formatLocation, type Findings, type Report } from './problems.ts';
import { isMapping, parseShape } from './shape.ts';

export interface ResourceKind {
  /** Empty for the core group. */
  group: string;
  kind: string;
  /** The versions that can be read. */
  versions: string[];
  /** Says why another version is refused, where there is more to say than which ones are read. */
  explainVersion?: (version: string) => string | undefined;
  clusterScoped?: boolean;
}

export interface ManifestObject {
  kind: string;
  /** Empty for a kind that is cluster-scoped. */
  namespace: string;
  name: string;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  /** The whole object, as it was given. */
  value: Record<string, unknown>;
  report: Report;
}

const LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const dnsName = z
  .string()
  .max(253)
  .regex(new RegExp(`^${LABEL}(\\.${LABEL})*$`), 'must be a DNS name: lower-case letters, digits, inner "-" and ".".');
const dnsLabel = z
  .string()
  .max(63)
  .regex(new RegExp(`^${LABEL}$`), 'must be a DNS label: lower-case letters, digits and inner "-".');
export const names = { object: dnsName, namespace: dnsLabel };

export const stringMap = z.record(z.string(), z.string());

/** Fields that are known, and of no use here. */
export const ignored = <K extends string>(...keys: K[]): Record<K, z.ZodOptional<z.ZodUnknown>> =>
  Object.fromEntries(keys.map((key) => [key, z.unknown().optional()])) as Record<K, z.ZodOptional<z.ZodUnknown>>;

/** The top level of an object with these fields, refusing any other. */
export const objectOf = <T extends z.ZodRawShape>(fields: T): z.ZodObject<T, z.core.$strict> =>
  z.strictObject({ ...ignored('apiVersion', 'kind', 'metadata', 'status'), ...fields });

const NO_OBJECT = 'is not a Kubernetes object. Give it apiVersion, kind and metadata.';

const header = z.object({ apiVersion: z.string(), kind: z.string() });

export const metadataSchema = z.strictObject({
  name: z.string(),
  namespace: z.string().optional(),
  labels: stringMap.default({}),
  annotations: stringMap.default({}),
  ...ignored('uid', 'resourceVersion', 'generation', 'generateName', 'selfLink', 'managedFields', 'finalizers'),
  ...ignored('ownerReferences', 'creationTimestamp', 'deletionTimestamp', 'deletionGracePeriodSeconds'),
});

/** Reads an object's metadata. `namespace` is for one that names none. */
export function readObject(value: unknown, namespace: string, report: Report): ManifestObject | undefined {
  if (!isMapping(value)) return void report.problem(NO_OBJECT);
  const meta = parseShape(metadataSchema, value.metadata, report.at('metadata'));
  if (!meta) return undefined;
  const { name, labels, annotations } = meta;
  parseShape(dnsName, name, report.at('metadata', 'name'));
  parseShape(dnsLabel, meta.namespace || namespace, report.at('metadata', 'namespace'));
  const kind = typeof value.kind === 'string' ? value.kind : '';
  return { kind, namespace: meta.namespace || namespace, name, labels, annotations, value, report };
}

/** The objects of all files, for the kinds that some reader knows. */
export class ObjectSet {
  readonly #byKind: Map<ResourceKind, Map<string, ManifestObject>>;
  /** Whether the files' variables were filled in, so that any `${NAME}` that is left is text. */
  readonly isFilled: boolean;

  constructor(kinds: ResourceKind[], { isFilled = false } = {}) {
    this.isFilled = isFilled;
    this.#byKind = new Map(kinds.map((kind) => [kind, new Map<string, ManifestObject>()]));
  }

  all(kind: ResourceKind): ManifestObject[] {
    return [...(this.#byKind.get(kind)?.values() ?? [])];
  }

  find(kind: ResourceKind, namespace: string, name: string): ManifestObject | undefined {
    return this.#byKind.get(kind)?.get(`${kind.clusterScoped ? '' : namespace}/${name}`);
  }

  add({ value, locate, spell }: Document, namespace: string, findings: Findings): void {
    const report = createReport(findings, locate, spell);
    const kind = this.#kindOf(value, report);
    if (!kind) return;
    if (!this.isFilled) reportUnfilledVariables(value, report);
    const object = readObject(value, namespace, report);
    if (!object) return;
    if (kind.clusterScoped) object.namespace = '';
    const twin = this.find(kind, object.namespace, object.name);
    if (!twin) return void this.#byKind.get(kind)?.set(`${object.namespace}/${object.name}`, object);
    const first = formatLocation(twin.report.at('metadata', 'name').location());
    report.at('metadata', 'name').problem(`${kind.kind} "${object.name}" is also at ${first}. Rename or remove one.`);
  }

  #kindOf(value: unknown, report: Report): ResourceKind | undefined {
    if (!isMapping(value)) return void report.problem(NO_OBJECT);
    const given = parseShape(header, value, report);
    if (!given) return undefined;
    const [version = '', group = ''] = given.apiVersion.trim().split('/').reverse();
    const kind = [...this.#byKind.keys()].find((known) => known.group === group && known.kind === given.kind);
    if (!kind) return void this.#reportForeign(group, given, report);
    if (kind.versions.includes(version)) return kind;
    const cure = `cannot be read. Use ${kind.versions.map((known) => apiVersionOf(kind, known)).join(' or ')}.`;
    return void report.at('apiVersion').problem(kind.explainVersion?.(version) ?? cure);
  }

  /** A slip of the finger must not pass for someone else's kind, or a machine would silently be left out. */
  #reportForeign(group: string, given: z.infer<typeof header>, report: Report): void {
    const kinds = [...this.#byKind.keys()];
    const siblings = kinds.filter((known) => known.group === group).map((known) => known.kind);
    const misspelt = didYouMean(given.kind, siblings, '');
    if (misspelt) return report.at('kind').problem(`is not a known kind. ${misspelt}`);
    const namesakes = kinds.filter((known) => known.kind === given.kind);
    const meant = namesakes.find((known) => !group || didYouMean(group, [known.group], '') || isOnlyOurs(known));
    if (!meant) return report.note(`${given.kind} (${given.apiVersion}) is skipped: Slipway does not read this kind.`);
    report.at('apiVersion').problem(`is wrong for a ${meant.kind}. Use ${apiVersionOf(meant, meant.versions[0])}.`);
  }
}

const apiVersionOf = ({ group }: ResourceKind, version?: string): string => [group, version].filter(Boolean).join('/');

const isOnlyOurs = ({ kind }: ResourceKind): boolean => kind.startsWith('Proxmox');

const VARIABLE = /\$\{([A-Za-z_]\w*)(?:[:=-][^}$]*)?\}/;

/** Under these keys `${HOME}` may be meant for a shell, so only a value that is nothing else counts as unfilled. */
const FREE_TEXT = new Set(['cloudInit', 'data', 'stringData', 'description', 'annotations', 'command', 'args', 'env']);
const NOT_READ = new Set(['status', 'managedFields']);

/** Whether the text is one variable and nothing else. */
export const isUnfilledVariable = (text: string): boolean => VARIABLE.exec(text)?.[0] === text.trim();

/** Finds what `--env` or `clusterctl generate` should have replaced. */
function reportUnfilledVariables(value: unknown, report: Report, freeText = false): void {
  if (typeof value === 'string') {
    const match = VARIABLE.exec(value);
    if (!match || (freeText && !isUnfilledVariable(value))) return;
    report.problem(`holds the variable \${${match[1]}}. Fill it in, or add --env to take it from the environment.`);
  } else if (typeof value === 'object' && value !== null) {
    for (const [key, item] of Object.entries(value)) {
      if (NOT_READ.has(key)) continue;
      const at = report.at(Array.isArray(value) ? Number(key) : key);
      reportUnfilledVariables(item, at, freeText || FREE_TEXT.has(key));
    }
  }
}
