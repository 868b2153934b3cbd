import { remove } from '../../operations/delete.ts';
import { InputError } from '../../operations/errors.ts';
import { nameOf } from '../../operations/kinds/index.ts';
import type { Item } from '../../operations/kinds/kind.ts';
import { confirm } from '../ask.ts';
import { EXIT } from '../exit.ts';
import { LAYOUTS } from '../layouts/index.ts';
import { showProgress } from '../progress/index.ts';
import { printNote, withSession } from '../session.ts';
import { formatTable } from '../table.ts';

interface Flags {
  file?: string[];
  namespace?: string;
  yes?: boolean;
  forget?: boolean;
  timeout: number;
}

export async function run(names: string[], flags: Flags): Promise<number> {
  const { file: files, namespace, yes, forget = false } = flags;
  if (!files === (names.length === 0)) throw new InputError('Name the machines to delete, or give -f, but not both.');
  if (!yes && (!process.stdin.isTTY || files?.includes('-'))) {
    throw new InputError('There is no terminal to ask on. Add --yes to delete without being asked.');
  }
  let declined = false;
  const ask = async (items: Item[]): Promise<boolean> => {
    declined = !(await askAbout(items, forget));
    return !declined;
  };
  const options = { names, files, namespace, forget, onNote: printNote, confirm: yes ? undefined : ask };
  const code = await withSession((session) =>
    showProgress(flags, (waiting) => remove(session, { ...options, ...waiting })),
  );
  if (declined) console.error('Nothing was deleted.');
  return declined ? EXIT.failed : code;
}

function askAbout(items: Item[], forget: boolean): Promise<boolean> {
  const rows = items.map((item) => [nameOf(item), item.phase, LAYOUTS[item.kind].brief(item)]);
  console.error(formatTable(rows, { indent: '  ' }));
  const [these, their] = items.length === 1 ? ['this', 'its VM'] : [`these ${items.length}`, 'their VMs'];
  return confirm(forget ? `Forget ${these}, and leave ${their}?` : `Delete ${these}, with ${their} and disks?`);
}
