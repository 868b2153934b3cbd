import type { ApplyOptions } from '../../operations/apply/index.ts';
import type { Doomed } from '../../operations/doomed.ts';
import type { Progress } from '../../operations/follow.ts';
import { Consent, listDoomed, listLostMembers } from '../consent.ts';
import type { DestroyFlags, ReportFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { printNote, perform } from '../session.ts';

type Flags = DestroyFlags &
  ReportFlags &
  Pick<ApplyOptions, 'adopt' | 'restart' | 'fixDrift' | 'prune'> & { dryRun?: boolean };

export async function run(flags: Flags): Promise<number> {
  const { file: files, namespace, env, set, adopt, wait, restart, fixDrift, prune, unprotect, deleteLocalData } = flags;
  const options = { files, namespace, env, set, adopt, prune, unprotect, onNote: printNote };
  if (flags.dryRun && (restart || fixDrift))
    printNote('A dry run does not show restarts or drift. `slipway diff` does.');
  if (flags.dryRun) return (await import('../dry-run.ts')).dryRun(options, flags.output);
  const consent = new Consent('apply', flags);

  const confirm = async (items: Doomed[]): Promise<boolean> => {
    const [pruned, members] = [items.filter(({ why }) => !why), items.filter(({ why }) => why)];
    if (pruned.length > 0) console.error('The files no longer hold:');
    const [these, their] = pruned.length > 0 ? await listDoomed(pruned) : [];
    if (members.length === 0) return consent.ask(`Delete ${these}, with ${their} and disks?`);
    const vms = await listLostMembers(members);
    return consent.ask(these ? 'Destroy all these VMs and their disks?' : `Destroy ${vms}?`);
  };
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
    const callbacks = { onProgress, confirm, onSecret, onCluster };
    results = await perform('apply', {
      ...options,
      ...waiting,
      ...callbacks,
      wait,
      restart,
      fixDrift,
      deleteLocalData,
    });
    return results;
  });
  const isUnchanged = stored === 0 && !waited && results.every(({ action }) => action === 'unchanged');
  if (code === 0 && !consent.declined && isUnchanged) console.error('Nothing changed.');
  return consent.exitCode(code, 'Nothing was applied or deleted.');
}
