import type { Doomed } from '../../operations/doomed.ts';
import { InputError } from '../../operations/errors.ts';
import { Consent, listDoomed } from '../consent.ts';
import type { DestroyFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { printNote, perform } from '../session.ts';

export async function run(
  names: string[],
  flags: DestroyFlags & { file?: string[]; env?: boolean; cancel?: boolean },
): Promise<number> {
  const { file: files, namespace, env, yes, unprotect, deleteLocalData, wait, cancel } = flags;
  if (env && !files) throw new InputError('--env goes only with -f.');
  if (cancel && (files || unprotect || deleteLocalData)) throw new InputError('--cancel takes only names.');
  if (cancel) return showProgress(flags, (waiting) => perform('cancelReplace', { ...waiting, names, namespace }));
  const consent = new Consent('replace', flags);
  consent.requireTerminal();

  const ask = async (items: Doomed[]): Promise<boolean> => {
    const [these, their] = await listDoomed(items);
    return consent.ask(`Replace ${these}, and destroy ${their} and disks?`);
  };
  const options = {
    names,
    files,
    namespace,
    env,
    unprotect,
    deleteLocalData,
    wait,
    onNote: printNote,
    confirm: yes ? undefined : ask,
  };
  const code = await showProgress(flags, (waiting) => perform('replace', { ...options, ...waiting }));

  return consent.exitCode(code, 'Nothing was replaced.');
}
