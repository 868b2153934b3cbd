import type { Goal } from '../../operations/kinds/kind.ts';
import { scale } from '../../operations/scale.ts';
import { showProgress } from '../progress/index.ts';
import { withSession } from '../session.ts';

interface Flags {
  replicas: string;
  namespace?: string;
  wait: Goal | 'none';
  timeout: number;
}

export function run(pool: string, flags: Flags): Promise<number> {
  const { namespace, wait } = flags;
  // Number('') is 0, and an unset shell variable must not empty a pool.
  const replicas = /^\d+$/.test(flags.replicas) ? Number(flags.replicas) : NaN;
  return withSession((session) =>
    showProgress(flags, (waiting) => scale(session, { ...waiting, pool, replicas, namespace, wait })),
  );
}
