import { remove } from '../../operations/delete.ts';
import { InputError } from '../../operations/errors.ts';
import { nameOf } from '../../operations/kinds/index.ts';
import type { Item } from '../../operations/kinds/kind.ts';
import type { Session } from '../../operations/session.ts';
import { confirm } from '../ask.ts';
import { hostsOf } from '../clusters.ts';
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
  unprotect?: boolean;
  timeout: number;
}

export async function run(names: string[], flags: Flags): Promise<number> {
  const { file: files, namespace, yes, unprotect, forget = false } = flags;
  if (!files === (names.length === 0)) throw new InputError('Name the machines to delete, or give -f, but not both.');
  if (!yes && (!process.stdin.isTTY || files?.includes('-'))) {
    throw new InputError('There is no terminal to ask on. Add --yes to delete without being asked.');
  }
  if (forget && unprotect) throw new InputError('--forget keeps the VMs and --unprotect destroys them. Give one.');
  let declined = false;
  const code = await withSession((session) => {
    const ask = async (items: Doomed[]): Promise<boolean> => {
      declined = !(await askAbout(session, items, forget));
      return !declined;
    };
    const options = { names, files, namespace, forget, unprotect, onNote: printNote, confirm: yes ? undefined : ask };
    return showProgress(flags, (waiting) => remove(session, { ...options, ...waiting }));
  });
  if (declined) console.error('Nothing was deleted.');
  return declined ? EXIT.failed : code;
}

type Doomed = Item & { cluster?: string };

function askAbout(session: Session, items: Doomed[], forget: boolean): Promise<boolean> {
  const clusterOf = ({ namespace, cluster = '' }: Doomed): string => {
    const endpoints = session.clusters.find(namespace, cluster)?.spec.connection.endpoints;
    return cluster && `cluster ${cluster}${endpoints ? ` at ${hostsOf(endpoints.slice(0, 1))}` : ''}`;
  };
  const rows = items.map((item) => [nameOf(item), item.phase, LAYOUTS[item.kind].brief(item), clusterOf(item)]);
  console.error(formatTable(rows, { indent: '  ' }));
  const [these, their] = items.length === 1 ? ['this', 'its VM'] : [`these ${items.length}`, 'their VMs'];
  return confirm(forget ? `Forget ${these}, and leave ${their}?` : `Delete ${these}, with ${their} and disks?`);
}
