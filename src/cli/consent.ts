// Asking before something is destroyed.
import { InputError } from '../operations/errors.ts';
import { nameOf } from '../operations/kinds/index.ts';
import type { Item } from '../operations/kinds/kind.ts';
import type { Session } from '../operations/session.ts';
import { confirm } from './ask.ts';
import { hostsOf } from './clusters.ts';
import { EXIT } from './exit.ts';
import { LAYOUTS } from './layouts/index.ts';
import { formatTable } from './table.ts';

export type Doomed = Item & { cluster?: string };

/** One command's question, and what came of it. `verb` is what the command does, such as `delete`. */
export class Consent {
  readonly #verb: string;
  readonly #flags: { yes?: boolean; file?: string[] };
  #declined = false;

  constructor(verb: string, flags: { yes?: boolean; file?: string[] }) {
    this.#verb = verb;
    this.#flags = flags;
  }

  get declined(): boolean {
    return this.#declined;
  }

  requireTerminal(): void {
    const { yes, file } = this.#flags;
    if (yes || (process.stdin.isTTY && !file?.includes('-'))) return;
    throw new InputError(`There is no terminal to ask on. Add --yes to ${this.#verb} without being asked.`);
  }

  async ask(question: string): Promise<boolean> {
    this.requireTerminal();
    this.#declined = !this.#flags.yes && !(await confirm(question));
    return !this.#declined;
  }

  exitCode(code: number, nothingDone: string): number {
    if (this.#declined) console.error(nothingDone);
    return this.#declined ? EXIT.failed : code;
  }
}

export function describeCluster(session: Session, namespace: string, cluster: string): string {
  const endpoints = session.clusters.find(namespace, cluster)?.spec.connection.endpoints;
  return `cluster ${cluster}${endpoints ? ` at ${hostsOf(endpoints.slice(0, 1))}` : ''}`;
}

/** Lists them, and returns the words for them and for their VMs. */
export function listDoomed(session: Session, items: Doomed[]): [these: string, theirVms: string] {
  const clusterOf = ({ namespace, cluster }: Doomed): string =>
    cluster ? describeCluster(session, namespace, cluster) : '';
  const rows = items.map((item) => [nameOf(item), item.phase, LAYOUTS[item.kind].brief(item), clusterOf(item)]);
  console.error(formatTable(rows, { stream: process.stderr, indent: '  ', titles: [] }));
  return items.length === 1
    ? ['this', items[0]?.kind === 'machine' ? 'its VM' : 'its VMs']
    : [`these ${items.length}`, 'their VMs'];
}
