import { apply } from '../../operations/apply.ts';
import type { Progress } from '../../operations/follow.ts';
import type { Goal } from '../../operations/kinds/kind.ts';
import { showProgress } from '../progress/index.ts';
import { printNote, withSession } from '../session.ts';

interface Flags {
  file: string[];
  namespace?: string;
  adopt?: boolean;
  dryRun?: boolean;
  wait: Goal | 'none';
  timeout: number;
}

export async function run(flags: Flags): Promise<number> {
  const { file: files, namespace, adopt, wait } = flags;
  const options = { files, namespace, adopt, onNote: printNote };
  if (flags.dryRun) return (await import('../dry-run.ts')).dryRun(options);
  return withSession(async (session) => {
    let stored = 0;
    const onStored =
      (kind: string) =>
      ({ namespace, name }: { namespace: string; name: string }): void => {
        stored++;
        console.error(`Stored ${kind} ${namespace}/${name}.`);
      };
    const [onSecret, onCluster] = [onStored('Secret'), onStored('cluster')];
    let results: Progress[] = [];
    let waited = false;
    const code = await showProgress(flags, async (waiting) => {
      const onProgress = (all: Progress[]): void => {
        waited ||= all.some(({ state }) => state === 'waiting');
        waiting.onProgress?.(all);
      };
      results = await apply(session, { ...options, ...waiting, onProgress, wait, onSecret, onCluster });
      return results;
    });
    if (code === 0 && stored === 0 && results.every(({ action }) => action === 'unchanged') && !waited) {
      console.error('Nothing changed.');
    }
    return code;
  });
}
