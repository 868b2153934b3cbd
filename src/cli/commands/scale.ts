import type { Doomed } from '../../operations/doomed.ts';
import { Consent, listLostMembers } from '../consent.ts';
import type { DestroyFlags, WaitFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { perform } from '../session.ts';

export async function run(pool: string, flags: DestroyFlags & { replicas: string }): Promise<number> {
  const { namespace, unprotect, deleteLocalData, wait } = flags;
  // Number('') is 0, and an unset shell variable must not empty a pool.
  const replicas = /^\d+$/.test(flags.replicas) ? Number(flags.replicas) : NaN;
  const consent = new Consent('scale', flags);

  const confirm = async (members: Doomed[]): Promise<boolean> =>
    consent.ask(`Destroy ${await listLostMembers(members)}?`);
  const options = { pool, replicas, namespace, unprotect, deleteLocalData, wait, confirm };
  const code = await showProgress(flags, (waiting) => perform('scale', { ...options, ...waiting }));

  return consent.exitCode(code, 'Nothing was changed.');
}

export const pauser =
  (paused: boolean) =>
  (names: string[], flags: Omit<WaitFlags, 'wait'>): Promise<number> =>
    showProgress(flags, (waiting) =>
      perform(paused ? 'pause' : 'resume', { ...waiting, names, namespace: flags.namespace }),
    );
