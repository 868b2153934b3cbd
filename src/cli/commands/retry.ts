import type { Command } from 'commander';
import { MAINTENANCE_PREFIX } from '../../core/maintenance/protocol.ts';
import { InputError } from '../../operations/errors.ts';
import type { WaitFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { perform } from '../session.ts';
import { scopeOf } from '../text.ts';

export async function run(
  names: string[],
  flags: WaitFlags & { failed?: boolean; allNamespaces?: boolean; output?: 'json' },
  command: Command,
): Promise<number> {
  const { failed = false, namespace, allNamespaces, wait } = flags;
  if (failed === names.length > 0) throw new InputError('Name the machines to retry, or give --failed, but not both.');
  if (allNamespaces && !failed) throw new InputError('-A goes only with --failed. With names, give -n.');
  const maintenance = names.find((name) => name.startsWith(MAINTENANCE_PREFIX));
  if (maintenance && names.length > 1) throw new InputError(`Retry ${maintenance} by itself.`);
  if (maintenance) {
    const timeout = command.getOptionValueSource('timeout') === 'default' ? undefined : flags.timeout;
    return (await import('./maintain.ts')).goOn({
      ...flags,
      timeout,
      cluster: maintenance.slice(MAINTENANCE_PREFIX.length),
    });
  }
  return showProgress(flags, async (waiting) => {
    const options = { ...waiting, namespace, allNamespaces, wait };
    const results = await perform('retry', { ...options, names: failed ? 'failed' : names });
    if (results.length === 0) console.error(`No machine is Failed in ${scopeOf(flags)}.`);
    return results;
  });
}
