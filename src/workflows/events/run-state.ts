import type { Asker } from '../../core/asker.ts';

/** What the interceptors and the workflow's own code both need to know. A replay builds it again. */
export interface RunState {
  /** Who has started the workflow. */
  starter?: Asker;
  /** Who has sent the signal whose handler is running. */
  sender?: Asker;
  /** The children that the workflow starts, and the signals that it sends, name this asker. */
  actsFor?: () => Asker | undefined;
  /** How often the run has recorded each event, by its digest. */
  counts: Record<string, number>;
}

const KEY = Symbol.for('slipway.run');

/** Running workflows share their modules, but each has globals of its own. */
export const runState = (): RunState => ((globalThis as { [KEY]?: RunState })[KEY] ??= { counts: {} });

/** For a request that is not made for the workflow's usual asker. `send` must make it before it awaits anything. */
export function onBehalfOf<Result>(asker: Asker | undefined, send: () => Result): Result {
  const state = runState();
  const usual = state.actsFor;
  if (asker) state.actsFor = () => asker;
  try {
    return send();
  } finally {
    state.actsFor = usual;
  }
}
