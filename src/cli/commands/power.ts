import type { PowerAction } from '../../core/machine/signals.ts';
import type { WaitFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { perform } from '../session.ts';

export const runner =
  (action: PowerAction) =>
  (names: string[], flags: WaitFlags & { force?: boolean; grace?: number; disrupt?: boolean }): Promise<number> => {
    const { force, grace: graceMs, disrupt, namespace, wait } = flags;
    return showProgress(flags, (waiting) =>
      perform(action, { ...waiting, names, namespace, wait, ...(action !== 'start' && { force, graceMs, disrupt }) }),
    );
  };
