import { InputError } from '../operations/errors.ts';
import { messageOf, SettingsError } from '../worker/process/settings.ts';
import { printable } from './text.ts';

export const EXIT = { done: 0, failed: 1, badInput: 2, interrupted: 130 } as const;

/** Prints an error that ended a command, with its causes, and returns the exit code for it. */
export function reportError(error: unknown): number {
  if (error instanceof InputError || error instanceof SettingsError) {
    for (const line of error.message.split('\n')) console.error(`error: ${printable(line)}`);
    return EXIT.badInput;
  }
  console.error(`error: ${messageOf(error).split('\n').map(printable).join('\n')}`);
  if (process.env.SLIPWAY_DEBUG) console.error(error);
  return EXIT.failed;
}

/** A reader that has had enough, such as `head`, is no error. Progress that nobody reads must not stop the work. */
export function handleOutputErrors(): void {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE') return;
    console.error(`error: The output cannot be written: ${error.message}`);
    process.exit(EXIT.failed);
  });
  process.stderr.on('error', () => undefined);
}
