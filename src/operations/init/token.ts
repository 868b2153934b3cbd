import type { Secret } from '../../manifests/secrets.ts';
import { InputError } from '../errors.ts';
import { changedKeys, secretId, storeSecrets } from '../secrets.ts';
import type { Session } from '../session.ts';

/** Machines may be using the stored one. */
export function refuseOtherToken(session: Session, secret: Secret): void {
  const changes = changedKeys(session, [secret]).get(secretId(secret)) ?? [];
  if (changes.length === 0 || !session.secrets.readSync(secret)) return;
  throw new InputError(`Secret ${secretId(secret)} holds another token already. Choose another name with --name.`);
}

/** Returns the folder that it is under. */
export async function storeProxmoxToken(session: Session, { secret }: { secret: Secret }): Promise<string> {
  refuseOtherToken(session, secret);
  await storeSecrets(session, [secret]);
  return session.secrets.folder;
}
