import { FILE_SOURCE, type ObjectRef } from '../core/ids.ts';
import type { NamedCluster } from './cluster-api/cluster.ts';
import { readDocuments } from './documents.ts';
import type { LocalFiles } from './local-files.ts';
import { ObjectSet, type ResourceKind, type ManifestObject } from './objects.ts';
import type { Findings, Problem, Location } from './problems.ts';
import { SECRET, SecretSet, type Secret, type SecretOptions } from './secrets.ts';
import { UnusedMetadata } from './unused-metadata.ts';
import { Filler, type Variables } from './variables.ts';

export interface ManifestFile {
  path: string;
  bytes: Uint8Array;
}

export interface ReadOptions extends SecretOptions {
  /** For objects that name none. */
  namespace: string;
  /** Random, secret and lasting. It keys the hashes that tell one inline `cloudInit` from another. */
  secretSalt: Uint8Array;
  /** The clusters that were applied before. */
  storedClusters?(): NamedCluster[];
  /** With these, each `${NAME}` is filled in. Without, it is refused outside scripts. */
  variables?: Variables;
}

/** Act on none of it unless `problems` is empty. */
export type ReadResult<Result> = Result & Findings & { secrets: Secret[] };

/** Gives the files' objects to `reader`, and finds all that is wrong with them. */
export function readObjects<Result>(
  files: ManifestFile[],
  options: ReadOptions,
  reader: Reader<Result>,
): ReadResult<Result> {
  const findings: Findings = { problems: [], notes: [] };
  const { variables } = options;
  const objects = new ObjectSet([SECRET, ...reader.kinds], { isFilled: variables !== undefined });
  const parsed = files.map(({ path, bytes }) => {
    const filler = variables && new Filler(variables, path);
    return { ...readDocuments(bytes, path, filler), filled: filler?.findings ?? { problems: [], notes: [] } };
  });
  findings.problems = parsed.flatMap(({ problems, filled }) => [...filled.problems, ...problems]);
  findings.notes = parsed.flatMap(({ filled }) => filled.notes);
  // While a value is missing, its placeholder would be taken for a name or a path.
  if (parsed.every(({ filled }) => filled.problems.length === 0))
    for (const document of parsed.flatMap(({ documents }) => documents))
      objects.add(document, options.namespace, findings);
  const secrets = new SecretSet(objects, options);
  const { secretSalt, localFiles, purpose = 'apply' } = options;
  const storedClusters = options.storedClusters?.() ?? [];
  const metadata = new UnusedMetadata();
  const result = reader.read({ objects, secrets, metadata, secretSalt, localFiles, purpose, storedClusters });
  metadata.note();
  return {
    ...result,
    secrets: secrets.needed(),
    notes: inFileOrder(findings.notes, files),
    problems: inFileOrder(findings.problems, files),
  };
}

/** The part of an environment that the files need. They read the same with it as with the whole. */
export function variablesIn(files: ManifestFile[], env: Partial<Variables>): Variables {
  const used = files.flatMap(({ path, bytes }) => {
    const filler = new Filler(env, path);
    readDocuments(bytes, path, filler);
    return [...filler.used];
  });
  return Object.fromEntries(used);
}

function inFileOrder(problems: Problem[], files: ManifestFile[]): Problem[] {
  const rank = new Map(files.map(({ path }, index) => [path, index]));
  return problems.toSorted((a, b) => (rank.get(a.file) ?? 0) - (rank.get(b.file) ?? 0) || a.line - b.line);
}

export interface ReadContext {
  objects: ObjectSet;
  secrets: SecretSet;
  metadata: UnusedMetadata;
  secretSalt: Uint8Array;
  localFiles?: LocalFiles;
  purpose: 'apply' | 'delete';
  storedClusters: NamedCluster[];
}

/** Reads one family of kinds. Problems and notes go to each object's own report. */
export interface Reader<Result> {
  kinds: ResourceKind[];
  read(context: ReadContext): Result;
}

export interface Entry<Spec> {
  ref: ObjectRef;
  spec: Spec;
  location: Location;
  /** Set for a pool whose manifest has no `replicas`. If the pool exists, it keeps its count. */
  keepsCount?: boolean;
  /** For a KubernetesCluster, its pools of which that is true. */
  uncounted?: string[];
}

export function entryOf<Spec>({ namespace, name, report }: ManifestObject, spec: Spec): Entry<Spec> {
  return { ref: { source: FILE_SOURCE, namespace, name }, spec, location: report.location() };
}
