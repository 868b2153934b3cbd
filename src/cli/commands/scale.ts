import type { Doomed } from '../../operations/doomed.ts';
import type { Goal } from '../../operations/kinds/kind.ts';
import { scale } from '../../operations/scale.ts';
import { Consent, listLostMembers } from '../consent.ts';
import { showProgress } from '../progress/index.ts';
import { withSession } from '../session.ts';

interface Flags {
  replicas: string;
  namespace?: string;
  yes?: boolean;
  unprotect?: boolean;
  wait: Goal | 'none';
  timeout: number;
}

export async function run(pool: string, flags: Flags): Promise<number> {
  const { namespace, unprotect, wait } = flags;
  // Number('') is 0, and an unset shell variable must not empty a pool.
  const replicas = /^\d+$/.test(flags.replicas) ? Number(flags.replicas) : NaN;
  const consent = new Consent('scale', flags);
  const code = await withSession((session) => {
    const confirm = (members: Doomed[]): Promise<boolean> =>
      consent.ask(`Destroy ${listLostMembers(session, members)}?`);
    const options = { pool, replicas, namespace, unprotect, wait, confirm };
    return showProgress(flags, (waiting) => scale(session, { ...options, ...waiting }));
  });
  return consent.exitCode(code, 'Nothing was changed.');
}
