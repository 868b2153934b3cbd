// Holding a pool, and calling replacements off. Each waits only for its verdict.
import { MACHINE_SIGNALS } from '../core/machine/signals.ts';
import type { MachineStatus } from '../core/machine/status.ts';
import { POOL_SIGNALS } from '../core/pool/spec.ts';
import { InputError } from './errors.ts';
import { ask, follow, type Progress, type Tracker, type WaitOptions } from './follow.ts';
import { KINDS, nameOf, parseName } from './kinds/index.ts';
import type { Item } from './kinds/kind.ts';
import { find, findAll } from './lookup.ts';
import { Session } from './session.ts';

export interface PauseOptions extends WaitOptions {
  /** `NAME` or `pool/NAME`, or `kubernetes/NAME`. */
  names: string[];
  namespace?: string;
}

export async function setPaused(session: Session, paused: boolean, options: PauseOptions): Promise<Progress[]> {
  const named = [...new Set(options.names)].map((name) =>
    parseName(name.includes('/') ? name : `pool/${name}`, options.namespace),
  );
  const other = named.find(({ kind }) => kind !== KINDS.pools && kind !== KINDS.kubernetes);
  if (other)
    throw new InputError(`${other.kind.name}/${other.ref.name} is not a pool. \`slipway get pools\` lists them.`);
  const trackers = (await findAll(session, named)).map((pool) =>
    ask(session, pool, paused ? 'paused' : 'resumed', POOL_SIGNALS.pause, paused),
  );
  return untilAnswered(session, await Promise.all(trackers), options);
}

/** `names` are machines, members of pools, or `pool/NAME` for all its members. */
export async function cancelReplace(session: Session, options: PauseOptions): Promise<Progress[]> {
  const named = [...new Set(options.names)].map((name) => parseName(name, options.namespace));
  const found = await findAll(session, named);
  const other = found.find(({ kind }) => kind !== KINDS.machines && kind !== KINDS.pools);
  if (other) throw new InputError(`Only machines and pools are replaced, and ${nameOf(other.item)} is neither.`);
  const trackers = found.map(async ({ kind, item }) => {
    const { pool, name } = item as Item<MachineStatus>;
    if (kind === KINDS.machines && !pool)
      return ask(session, { kind, item }, 'kept', MACHINE_SIGNALS.cancelReplace, null);
    const owner = pool ? await find(session, KINDS.pools, { ...item, name: pool }) : item;
    return ask(session, { kind: KINDS.pools, item: owner }, 'kept', POOL_SIGNALS.cancelReplace, {
      members: pool ? [name] : undefined,
    });
  });
  return untilAnswered(session, await Promise.all(trackers), options);
}

const untilAnswered = (session: Session, trackers: Tracker[], options: WaitOptions): Promise<Progress[]> =>
  follow(
    session,
    trackers.map((tracker) => ({ ...tracker, stateOf: () => 'done' })),
    'running',
    options,
  );
