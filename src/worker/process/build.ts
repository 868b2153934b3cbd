import { readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { unlessMissing } from '../home/folder.ts';
import { ServiceError } from './settings.ts';

/** By the package's own name, so that it is the same from src/, from dist/ and from the bundled command line. */
const inPackage = (path: string): string =>
  join(dirname(createRequire(import.meta.url).resolve('slipway/package.json')), path);

export const WORKFLOW_BUNDLE = inPackage('dist/workflow-bundle.js');
export const REPLAY_BUNDLE = inPackage('dist/replay-bundle.js');
export const AUTOSCALER_PROTOCOL = inPackage('deploy/autoscaler.proto');
export const COMMAND_LINE = inPackage('dist/cli/main.js');
export const SERVICE_PROGRAM = inPackage('dist/worker/service/background.js');
export const DIALER_PROGRAM = inPackage('dist/worker/service/dialer.js');

/** A file that ships in the package, by its path from the package's root. */
export const readPackaged = (path: string): string => readFileSync(inPackage(path), 'utf8');

/** When this copy of Slipway was built or installed. */
export function builtAt(): number {
  const time = unlessMissing(() => statSync(WORKFLOW_BUNDLE).mtimeMs);
  if (time === undefined) throw new ServiceError(`${WORKFLOW_BUNDLE} is missing. Run \`npm run build\`.`);
  return time;
}
