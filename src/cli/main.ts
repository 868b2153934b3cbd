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

const LOG_LEVEL = [
  '--log-level <level>',
  'debug, info, warn or error (default: SLIPWAY_LOG_LEVEL, else info)',
] as const;

slipway
  .command('worker')
  .description('do the work of applied files, or with --controllers of a Kubernetes cluster')
  .option('--controllers <names>', 'any of cluster-api, gardener and managed-os, with commas between')
  .option('--kubeconfig <file>', "the cluster to serve (default: KUBECONFIG, else the pod's service account)")
  .option('--source <name>', "the cluster's name in workflow ids (default: from the UID of kube-system)")
  .option('--namespace <name>', 'watch only this namespace')
  .option('--watch-filter <value>', 'serve only objects whose label cluster.x-k8s.io/watch-filter has this value')
  .option('--health-address <host:port>', 'serve /healthz, /readyz and /metrics there')
  .option(...LOG_LEVEL)
  .action(lazily(() => import('./commands/worker.ts')));

slipway
  .command('up')
  .description('run the embedded service (Temporal, its UI and a worker) in the foreground')
  .option(...LOG_LEVEL)
  .action(lazily(() => import('./commands/up.ts')));

slipway
  .command('down')
  .description('stop the embedded service')
  .action(lazily(() => import('./commands/down.ts')));

tolerateClosedPipes();
try {
  await slipway.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.badInput;
  else process.exitCode = reportError(error);
}
