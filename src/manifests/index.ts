import { FILE_SOURCE, type ObjectRef } from '../core/ids.ts';
import type { NamedCluster } from './cluster-api/cluster.ts';
import { readDocuments } from './documents.ts';
import type { LocalFiles } from './local-files.ts';
import { ObjectSet, type ResourceKind, type ManifestObject } from './objects.ts';
import type { Findings, Problem, Location } from './problems.ts';
import { SECRET, SecretSet, type Secret, type SecretOptions } from './secrets.ts';
import { UnusedMetadata } from './unused-metadata.ts';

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
  const objects = new ObjectSet([SECRET, ...reader.kinds]);
  for (const { path, bytes } of files) {
    const { documents, problems } = readDocuments(bytes, path);
    findings.problems.push(...problems);
    for (const document of documents) objects.add(document, options.namespace, findings);
  }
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
