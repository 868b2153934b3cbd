import { InputError } from '../../operations/errors.ts';
import type { Goal } from '../../operations/kinds/kind.ts';
import { retry } from '../../operations/retry.ts';
import { showProgress } from '../progress/index.ts';
import { withSession } from '../session.ts';

interface Flags {
  failed?: boolean;
  namespace?: string;
  allNamespaces?: boolean;
  wait: Goal | 'none';
  timeout: number;
}

export function run(names: string[], flags: Flags): Promise<number> {
  const { failed = false, namespace, allNamespaces, wait } = flags;
  if (failed === names.length > 0) throw new InputError('Name the machines to retry, or give --failed, but not both.');
  if (allNamespaces && !failed) throw new InputError('-A goes only with --failed. With names, give -n.');
  return withSession((session) =>
    showProgress(flags, async (waiting) => {
      const options = { ...waiting, namespace, allNamespaces, wait };
      const results = await retry(session, { ...options, names: failed ? 'failed' : names });
      const where = allNamespaces ? 'any namespace' : `namespace ${namespace ?? 'default'}`;
      if (results.length === 0) console.error(`No machine is Failed in ${where}.`);
      return results;
    }),
  );
}
