// Every operation, by the name under which the command line, the library and a server's clients ask for it. Each takes and
// returns plain data, apart from the callbacks and the `signal` in its options. Each is loaded only when it runs.
import type { PowerAction } from '../core/machine/signals.ts';
import { checkArguments } from './arguments.ts';
import { unplaced } from './errors.ts';
import type { Progress } from './follow.ts';
import type { HostOptions } from './hosts/cordon.ts';
import type { ManifestOptions } from './manifests.ts';
import type { PauseOptions } from './pause.ts';
import type { StopOptions } from './power.ts';
import type { Session } from './session.ts';

type Operation<Options, Result> = (session: Session, options: Options) => Result | Promise<Result>;

const powerOf = (action: PowerAction) => async (): Promise<Operation<StopOptions, Progress[]>> => {
  const { power } = await import('./power.ts');
  return (session, options) => power(session, action, options);
};

const pauseOf = (paused: boolean) => async (): Promise<Operation<PauseOptions, Progress[]>> => {
  const { setPaused } = await import('./pause.ts');
  return (session, options) => setPaused(session, paused, options);
};

const cordonOf = (cordoned: boolean) => async (): Promise<Operation<HostOptions, boolean>> => {
  const { setCordon } = await import('./hosts/cordon.ts');
  return (session, options) => setCordon(session, cordoned, options);
};

const OPERATIONS = {
  apply: async () => (await import('./apply/index.ts')).apply,
  plan: async () => (await import('./apply/dry-run.ts')).plan,
  diff: async () => (await import('./apply/diff.ts')).diff,
  delete: async () => (await import('./delete.ts')).remove,
  deleteVolumes: async () => (await import('./volumes/delete.ts')).deleteVolumes,
  replace: async () => (await import('./replace.ts')).replace,
  cancelReplace: async () => (await import('./pause.ts')).cancelReplace,
  scale: async () => (await import('./scale.ts')).scale,
  retry: async () => (await import('./retry.ts')).retry,
  stop: powerOf('stop'),
  start: powerOf('start'),
  restart: powerOf('restart'),
  pause: pauseOf(true),
  resume: pauseOf(false),

  get: async () => (await import('./get.ts')).get,
  watch: async () => (await import('./watch.ts')).watch,
  describe: async () => (await import('./get.ts')).describe,
  events: async () => (await import('./events/get.ts')).events,
  getClusters: async () => (await import('./clusters/get.ts')).getClusters,
  getEndpoints: async () => (await import('./clusters/get.ts')).getEndpoints,
  getHosts: async () => (await import('./hosts/get.ts')).getHosts,
  getVolumes: async () => (await import('./volumes/get.ts')).getVolumes,
  getBackups: async () => (await import('./kubernetes/index.ts')).getBackups,

  cordon: cordonOf(true),
  uncordon: cordonOf(false),
  drain: async () => (await import('./hosts/drain.ts')).drain,
  rebalance: async () => (await import('./hosts/rebalance.ts')).rebalance,
  maintain: async () => (await import('./maintenance/index.ts')).maintain,
  retryMaintenance: async () => (await import('./maintenance/index.ts')).retryMaintenance,
  cancelMaintenance: async () => (await import('./maintenance/index.ts')).cancelMaintenance,

  kubeconfig: async () => (await import('./kubernetes/index.ts')).kubeconfig,
  backup: async () => (await import('./kubernetes/index.ts')).backup,
  restore: async () => (await import('./kubernetes/index.ts')).restore,

  inspect: async () => (await import('./init/inspect.ts')).inspect,
  storeProxmoxToken: async () => (await import('./init/token.ts')).storeProxmoxToken,
  doctor: async () => (await import('./doctor/index.ts')).doctor,
  import: async () => (await import('./import.ts')).importVm,
  orphans: async () => (await import('./orphans/index.ts')).orphans,

  createToken: async () => (await import('./tokens.ts')).createToken,
  revokeToken: async () => (await import('./tokens.ts')).revokeToken,
  getTokens: async () => (await import('./tokens.ts')).getTokens,
  whoAmI: async () => (await import('./tokens.ts')).whoAmI,
};

export type OperationName = keyof typeof OPERATIONS;

type Loaded<Name extends OperationName> = Awaited<ReturnType<(typeof OPERATIONS)[Name]>>;
export type OptionsOf<Name extends OperationName> =
  Parameters<Loaded<Name>> extends [Session, infer Options] ? Options : object;
export type ResultOf<Name extends OperationName> = Awaited<ReturnType<Loaded<Name>>>;

export const isOperation = (name: string): name is OperationName => Object.hasOwn(OPERATIONS, name);

/** Those that change Secrets or specs on the strength of what they have read. */
const TAKING_TURNS: OperationName[] = ['apply', 'delete', 'replace', 'scale', 'restore', 'storeProxmoxToken'];

type Common = Pick<ManifestOptions, 'onNote'> & { confirm?: (question: unknown) => Promise<boolean> };

export async function runOperation<Name extends OperationName>(
  session: Session,
  name: Name,
  options: OptionsOf<Name>,
): Promise<ResultOf<Name>> {
  checkArguments(name, options);
  const operation = (await OPERATIONS[name]()) as Operation<Common, ResultOf<Name>>;
  const { confirm, onNote } = options as Common;
  if (!TAKING_TURNS.includes(name)) return operation(session, options as Common);
  return session.inTurn(
    () => onNote?.(unplaced("Waiting for another command's changes to be taken.")),
    (turn) =>
      operation(session, {
        ...(options as Common),
        ...(confirm && { confirm: (what) => turn.without(() => confirm(what)) }),
      }),
  );
}
