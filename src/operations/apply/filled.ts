// A script may well hold `${NAME}`, so only the home can tell that `--env` was forgotten: it marks the Secrets that were
// applied with it.
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { SecretData, SecretRef } from '../../core/connection.ts';
import type { Secret } from '../../manifests/secrets.ts';
import { DRAFT_PREFIX, replaceFile, unlessMissing } from '../../worker/home/folder.ts';
import { refuseIfAny, unplaced } from '../errors.ts';
import type { Session } from '../session.ts';

const markOf = ({ secrets }: Session, ref: SecretRef): string => join(secrets.folderOf(ref), `${DRAFT_PREFIX}filled`);

const variablesIn = (data: SecretData = {}): string[] =>
  Object.values(data).flatMap((bytes) => new TextDecoder().decode(bytes).match(/\$\{ *[A-Za-z_]\w*/g) ?? []);

export function markFilled(session: Session, secrets: SecretRef[], isFilled: boolean): void {
  for (const mark of secrets.map((secret) => markOf(session, secret))) {
    if (!isFilled) rmSync(mark, { force: true });
    else if (!existsSync(mark)) unlessMissing(() => replaceFile(mark, ''));
  }
}

/** For files that were read without `--env`. */
export function refuseUnfilled(session: Session, secrets: Secret[]): void {
  const problems = secrets
    .filter((secret) => existsSync(markOf(session, secret)))
    .flatMap((secret) => {
      const stored = variablesIn(session.secrets.readSync(secret));
      const variable = variablesIn(secret.data).find((one) => !stored.includes(one));
      const [name] = secret.name.split('_');
      const what = name === secret.name ? `Secret ${name}` : `The cloudInit or settings of ${name}`;
      const cure = `Add --env. If it is meant for the guest's shell, also write it as $${variable}}.`;
      return variable
        ? unplaced(`${what} was last applied with --env, and would now keep ${variable}} unfilled. ${cure}`)
        : [];
    });
  refuseIfAny(problems);
}
