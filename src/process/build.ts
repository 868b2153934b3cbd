import { statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { ServiceError } from './errors.ts';
import { unlessMissing } from './private-files.ts';

/** By way of the package's root, so that it is the same from src/ and from dist/. */
const inDist = (path: string): string => fileURLToPath(new URL(`../../dist/${path}`, import.meta.url));

export const WORKFLOW_BUNDLE = inDist('workflow-bundle.js');
export const COMMAND_LINE = inDist('cli/main.js');
export const WORKFLOW_THREAD = inDist('worker/workflow-thread.js');
export const SERVICE_PROGRAM = inDist('embedded-service/background.js');
export const DIALER_PROGRAM = inDist('embedded-service/dialer.js');

/** When this copy of Slipway was built or installed. */
export function builtAt(): number {
  const time = unlessMissing(() => statSync(WORKFLOW_BUNDLE).mtimeMs);
  if (time === undefined) throw new ServiceError(`${WORKFLOW_BUNDLE} is missing. Run \`npm run build\`.`);
  return time;
}
