import type { Doomed } from '../../operations/doomed.ts';
import { InputError } from '../../operations/errors.ts';
import { namesVolumes } from '../../operations/volumes/names.ts';
import { Consent, listDoomed } from '../consent.ts';
import type { DestroyFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { printNote, perform } from '../session.ts';

type Flags = Omit<DestroyFlags, 'wait'> & { file?: string[]; env?: boolean; set?: string; forget?: boolean };

export async function run(names: string[], flags: Flags): Promise<number> {
  const { file: files, namespace, env, set, yes, unprotect, forget = false } = flags;
  if (!files === (names.length === 0)) throw new InputError('Name the machines to delete, or give -f, but not both.');
  const consent = new Consent('delete', flags);
  consent.requireTerminal();
  if (namesVolumes(names)) return (await import('./volumes.ts')).remove(names, flags);
  if (forget && unprotect) throw new InputError('--forget keeps the VMs and --unprotect destroys them. Give one.');

  const ask = async (items: Doomed[]): Promise<boolean> => {
    const [these, their] = await listDoomed(items);
    const leaves = forget || items.every(({ takenOver, vms }) => takenOver && vms.length === 0);
    return consent.ask(leaves ? `Forget ${these}, and leave ${their}?` : `Delete ${these}, with ${their} and disks?`);
  };
  const options = {
    names,
    files,
    namespace,
    env,
    set,
    forget,
    unprotect,
    onNote: printNote,
    confirm: yes ? undefined : ask,
  };
  const code = await showProgress(flags, (waiting) => perform('delete', { ...options, ...waiting }));

  return consent.exitCode(code, 'Nothing was deleted.');
}
