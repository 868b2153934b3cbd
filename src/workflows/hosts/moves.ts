// Migrations, for a drain, a maintenance and a rebalance. Each machine moves in an attempt of its own.
import { proxyActivities, uuid4, workflowInfo, type ActivityOptions } from '@temporalio/workflow';
import type { DrainActivities } from '../../activities/hosts/drain.ts';
import type { MaintenanceActivities } from '../../activities/hosts/maintain.ts';
import type { DrainOutcome, HostAccess, Move, Occupants } from '../../core/hosts.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import type { Explained } from '../../core/reasons.ts';
import { wasReset } from '../entity/run.ts';
import { failure } from '../failures.ts';
import { HOST_READ, LASTING } from '../retries.ts';

/** More would only share the same link, and each would take longer to catch up with its guest's writes. */
const MIGRATIONS_AT_ONCE = 4;
/** For a VM that comes back, or whose attempt someone ends. */
const MOST_TRIES = 3;

export function step(summary: string, options: ActivityOptions = LASTING): DrainActivities & MaintenanceActivities {
  endIfReset();
  return proxyActivities({ ...options, summary: escapeMarkdown(summary) });
}

export function endIfReset(): void {
  const command = workflowInfo().workflowType;
  if (wasReset())
    throw failure({ reason: 'WasReset', message: `After a reset it does nothing. Run \`slipway ${command}\` again.` });
}

async function inTurns<Item>(items: Item[], work: (item: Item) => Promise<void>): Promise<void> {
  const left = [...items];
  const lane = async (): Promise<void> => {
    for (let item = left.shift(); item; item = left.shift()) await work(item);
  };
  await Promise.all(Array.from({ length: MIGRATIONS_AT_ONCE }, lane));
}

export const moveTo = (move: Move): Promise<DrainOutcome> =>
  step(`Move ${move.ref.name} to ${move.to}`).moveMachine(move, uuid4());

export const lookAtHost = (on: HostAccess, settled: boolean): Promise<Occupants> =>
  step(`Look at ${on.host}`, HOST_READ).lookAtHost(on, { settled });

/** Moves what can move off a cordoned host. It ends with a look that finds nothing more to try, and returns that. */
export async function emptyHost(
  on: HostAccess,
  outcomes: Outcomes,
  beforeMoving?: (machines: ObjectRef[]) => void,
): Promise<Occupants> {
  const tries = new Map<string, number>();
  const triesOf = (ref: ObjectRef): number => tries.get(idOf(ref)) ?? 0;
  const isDue = (ref: ObjectRef): boolean => mayTryAgain(outcomes.of(ref)) && triesOf(ref) < MOST_TRIES;

  for (let settled = false; ; settled = true) {
    const occupants = await lookAtHost(on, settled);
    const here = occupants.machines.map(({ machine }) => machine);
    // An attempt that was ended may have moved its VM all the same. Another puts its record and its seed in order.
    const unsure = outcomes.all.filter(wasInterrupted).map(({ ref }) => ref);
    const due = [...new Map([...here, ...unsure].map((ref) => [idOf(ref), ref])).values()].filter(isDue);
    if (settled && due.length === 0) return (conclude(occupants, outcomes), occupants);
    if (due.length > 0) beforeMoving?.(due);
    for (const ref of due) tries.set(idOf(ref), triesOf(ref) + 1);
    await outcomes.moveAll(
      due.map((ref) => ({ ref, from: on.host })),
      (move) => step(`Move ${move.ref.name}`).moveMachine(move, uuid4(), on),
    );
  }
}

export const idOf = (ref: ObjectRef): string => workflowIdOf('machine', ref);

const wasInterrupted = (outcome: DrainOutcome): boolean =>
  outcome.action === 'stays' && outcome.reason === 'AttemptInterrupted';

const mayTryAgain = (outcome: DrainOutcome | undefined): boolean =>
  !outcome || outcome.action !== 'stays' || wasInterrupted(outcome);

const KEEPS_RETURNING: Explained = {
  reason: 'CannotMigrate',
  message:
    "It comes back each time that it has moved. If HA does that, turn off its resource's failback, or put the host in " +
    'maintenance mode with `ha-manager crm-command node-maintenance enable`.',
};

/** What the host shows outweighs what the attempts have said. */
function conclude({ machines }: Occupants, outcomes: Outcomes): void {
  const here = new Set(machines.map(({ machine }) => idOf(machine)));
  for (const { ref, action } of outcomes.all)
    if (action === 'stays' && !here.has(idOf(ref))) outcomes.note({ ref, action: 'moved' });
  for (const { machine: ref, isDown } of machines) {
    const outcome = outcomes.of(ref);
    const { reason, message } = outcome?.action === 'stays' ? outcome : KEEPS_RETURNING;
    outcomes.note({ ref, action: 'stays', reason, message, isDown: isDown || undefined });
  }
}

/** The latest for each machine, and the migrations that have yet to end. */
export class Outcomes {
  readonly #byMachine = new Map<string, DrainOutcome>();
  readonly #queued = new Map<string, ObjectRef>();
  readonly #moving = new Map<string, ObjectRef>();
  readonly #onChange: (outcomes: Outcomes) => void;

  constructor(onChange: (outcomes: Outcomes) => void) {
    this.#onChange = onChange;
  }

  get all(): DrainOutcome[] {
    return [...this.#byMachine.values()];
  }

  /** Those of the machines that are not being tried again. */
  get settled(): DrainOutcome[] {
    return this.all.filter(({ ref }) => !this.#queued.has(idOf(ref)) && !this.#moving.has(idOf(ref)));
  }

  get queued(): ObjectRef[] {
    return [...this.#queued.values()];
  }

  get moving(): ObjectRef[] {
    return [...this.#moving.values()];
  }

  of(ref: ObjectRef): DrainOutcome | undefined {
    return this.#byMachine.get(idOf(ref));
  }

  note(outcome: DrainOutcome): void {
    this.#moving.delete(idOf(outcome.ref));
    this.#byMachine.set(idOf(outcome.ref), outcome);
    this.#onChange(this);
  }

  /** Migrates a few at a time, and notes how each has ended. */
  async moveAll<One extends Move>(moves: One[], move: (one: One) => Promise<DrainOutcome>): Promise<void> {
    for (const { ref } of moves) this.#queued.set(idOf(ref), ref);
    await inTurns(moves, async (one) => {
      this.#queued.delete(idOf(one.ref));
      this.#moving.set(idOf(one.ref), one.ref);
      this.#onChange(this);
      this.note(await move(one));
    });
  }
}

export function failIfAnyStay(outcomes: DrainOutcome[], where: string): void {
  const staying = outcomes.flatMap((one) => (isInTheWay(one) ? [`${one.ref.name}: ${one.message}`] : []));
  if (staying.length === 0) return;
  const message = `${staying.length} stay ${where}. ${staying.slice(0, 10).join(' ')}`;
  throw failure({ reason: 'CannotMigrate', message });
}

export const isInTheWay = (outcome: DrainOutcome): outcome is DrainOutcome & { action: 'stays' } =>
  outcome.action === 'stays' && !outcome.isDown;
