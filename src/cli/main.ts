#!/usr/bin/env node
// The table of commands. Each is loaded only when it runs, so `--help` and mistakes answer at once.
import { Command, CommanderError } from 'commander';
import { readFileSync } from 'node:fs';
import { EXIT, reportError, tolerateClosedPipes } from './exit.ts';

/** A module of `commands/`. `run` gets the command's arguments, then its options, and may return an exit code. */
interface CommandModule {
  run(...parameters: never[]): Promise<number | void>;
}

const lazily =
  (load: () => Promise<CommandModule>) =>
  async (...parameters: unknown[]): Promise<void> => {
    const command = await load();
    process.exitCode = (await command.run(...(parameters as never[]))) ?? EXIT.done;
  };

const { version, description } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
  version: string;
  description: string;
};

const slipway = new Command('slipway')
  .description(description)
  .version(version)
  .showHelpAfterError('Add --help to see what the command takes.')
  .exitOverride();

tolerateClosedPipes();
try {
  await slipway.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.badInput;
  else process.exitCode = reportError(error);
}
