// The stored secrets of file-applied manifests: written before their users start, and removed after they are gone.
import pLimit from 'p-limit';
import type { SecretRef } from '../core/connection.ts';
import { FILE_SOURCE } from '../core/ids.ts';
import type { Problem } from '../manifests/problems.ts';
import type { Secret } from '../manifests/secrets.ts';
import { CONCURRENCY } from '../temporal/workflows.ts';
import { FileGrants } from '../worker/home/file-grants.ts';
import { unplaced } from './errors.ts';
import { named, recordEvents } from './events/record.ts';
import { fileKinds } from './kinds/index.ts';
import { list, recordOf } from './lookup.ts';
import type { Session } from './session.ts';

type OnNote = ((note: Problem) => void) | undefined;

export const secretId = ({ namespace, name }: SecretRef): string => `${namespace}/${name}`;

/** Made from inline `cloudInit`, with a key for each content. A machine may still refer to an older key. */
const isInline = ({ name }: SecretRef): boolean => name.endsWith('_cloud-init');

/** The others are made from a part of a manifest, and are no objects to the user. */
const isUsersOwn = ({ name }: SecretRef): boolean => !name.includes('_');

/** The keys that storing these would add, change or remove, by `secretId`. */
export function changedKeys(session: Session, secrets: Secret[]): Map<string, string[]> {
  return new Map(
    secrets.map((secret) => {
      const { data } = secret;
      const stored = session.secrets.readSync(secret) ?? {};
      const keys = Object.keys(isInline(secret) ? data : { ...stored, ...data });
      const same = (key: string): boolean => !!data[key] && !!stored[key] && !Buffer.compare(data[key], stored[key]);
      return [secretId(secret), keys.filter((key) => !same(key))];
    }),
  );
}

/** Returns those that changed, of the user's own. */
export async function storeSecrets(session: Session, secrets: Secret[]): Promise<SecretRef[]> {
  new FileGrants(session.secrets).markIfNew();
  const changed = await pLimit(CONCURRENCY).map(secrets, async ({ data, ...ref }) => {
    const written = await session.secrets.write(ref, data, { merge: isInline(ref) });
    return written && isUsersOwn(ref) ? [ref] : [];
  });
  await recordEvents(
    session,
    changed.flat().map((ref) => named('secret', ref)),
    { event: 'Applied', message: 'It is new, or has changed.' },
  );
  return changed.flat();
}

/** Removes those that no remaining object uses. If one of those cannot be asked, all are kept. */
export async function removeUnusedSecrets(
  session: Session,
  candidates: SecretRef[],
  goneIds: Set<string>,
  onNote: OnNote,
): Promise<void> {
  const stored = candidates.filter((ref) => !isInline(ref) && session.secrets.readSync(ref));
  const unused = new Map(stored.map((ref) => [secretId(ref), ref]));
  try {
    for (const kind of fileKinds) {
      const remaining = (await list(session, kind, { source: FILE_SOURCE })).filter(
        ({ workflowId }) => !goneIds.has(workflowId),
      );
      await pLimit(CONCURRENCY).map(remaining, async (item) => {
        if (unused.size === 0) return;
        const { spec } = await recordOf(session, item);
        for (const ref of kind.secretsOf(spec).filter((ref) => unused.delete(secretId(ref)))) {
          onNote?.(unplaced(`Secret ${secretId(ref)} is kept, because ${kind.name} ${item.name} uses it.`));
        }
      });
    }
    for (const { spec } of session.clusters.list()) {
      const id = secretId(spec.connection.credentials);
      if (unused.delete(id)) onNote?.(unplaced(`Secret ${id} is kept, because cluster ${spec.name} uses it.`));
    }
  } catch (error) {
    const kept = [...unused.keys()].join(', ');
    unused.clear();
    if (kept) onNote?.(unplaced(`Secrets that may still be in use are kept (${kept}). ${(error as Error).message}.`));
  }
  await removeSecrets(session, [...unused.values()]);
}

export async function removeSecrets(session: Session, refs: SecretRef[]): Promise<void> {
  const existed = await pLimit(CONCURRENCY).map(refs, (ref) => session.secrets.remove(ref));
  const removed = refs.filter((ref, index) => existed[index] && isUsersOwn(ref)).map((ref) => named('secret', ref));
  await recordEvents(session, removed, { event: 'Deleted', message: 'Nothing uses it any more.' });
}
