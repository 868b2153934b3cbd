import { spawn, type ChildProcess } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TemporalService } from '../../temporal/settings.ts';
import { makePrivateFolder, slipwayHome } from '../home/folder.ts';
import { builtAt, SERVICE_PROGRAM } from '../process/build.ts';
import { ServiceError, SettingsError } from '../process/settings.ts';
import { keepHomePrivate, ServiceFolder, type ServiceState, endService, webhookMarkOf } from './folder.ts';
import { LOOPBACK, type Gate, dialTcp, forwardTo, openGate } from './gate.ts';
import { admitsFor } from './peer.ts';
import { askForTrust, TrustNeeded, type Confirm } from './trust.ts';
import { Unit } from './unit.ts';

export interface JoinOptions {
  env: NodeJS.ProcessEnv;
  start: boolean;
  onNotice: (message: string) => void;
  /** Asks the owner whether the service may start where it cannot keep other users out. */
  confirmTrust?: Confirm;
}

/** What a starting service tells the command that launched it. */
export interface LaunchMessage {
  kind: 'notice' | 'failure' | 'badSettings' | 'trustNeeded';
  text: string;
}

export const SERVICE_DIED = 'The embedded service has died. Starting it again.';

const POLL_MS = 15;
const SLOW_START_MS = 15_000;
/** Longer than installing `temporal` may take. */
const START_LIMIT_MS = 12 * 60_000;

export const embeddedService = ({ address, ui }: Pick<ServiceState, 'address' | 'ui'>): TemporalService => ({
  address,
  ui,
  namespace: 'default',
  tls: false,
  embedded: true,
});

export async function joinService(options: JoinOptions): Promise<TemporalService | undefined> {
  const folder = new ServiceFolder(slipwayHome(options.env));
  if (!options.start && !folder.lock.holder()) return undefined;
  // Sign in, then look. A leaving service withdraws, then looks. So at least one of the two sees the other.
  const release = signIn(folder);
  try {
    await replaceIfOutdated(folder, options);
    const state = await awaitService(folder, options).catch(async (error: unknown) => {
      await askForTrust(error, folder, options.confirmTrust);
      return awaitService(folder, options);
    });
    if (state) return reach(state, await openRelay(state, () => findAgain(folder, options)), release);
  } catch (error) {
    release();
    throw error;
  }
  release();
  return undefined;
}

function reach(state: ServiceState, relay: Gate, signOut: () => void): TemporalService {
  const release = (): void => {
    signOut();
    relay.close();
  };
  return { ...embeddedService(state), address: `${LOOPBACK}:${relay.port}`, publicAddress: state.address, release };
}

/** For a client that has joined. A service that was killed is started again, but not one that was stopped. */
function findAgain(folder: ServiceFolder, options: JoinOptions): Promise<ServiceState | undefined> {
  const start = options.start && folder.fate() === 'killed';
  if (start && !folder.lock.holder()) options.onNotice(SERVICE_DIED);
  return awaitService(folder, { ...options, start });
}

function signIn(folder: ServiceFolder): () => void {
  try {
    // Made first, or another user could make it just after the check.
    makePrivateFolder(folder.home);
    keepHomePrivate(folder.home);
    return folder.addClient();
  } catch (cause) {
    if (cause instanceof SettingsError) throw cause;
    const { code } = cause as NodeJS.ErrnoException;
    throw new SettingsError(`${folder.home} cannot be written (${code}). Set SLIPWAY_HOME to a folder of yours.`);
  }
}

async function replaceIfOutdated(folder: ServiceFolder, { env, start, onNotice }: JoinOptions): Promise<void> {
  const state = folder.state();
  const fault = state && whyOutdated(state, env);
  if (!fault) return;
  if (start && !state.foreground && folder.countClients() === 1) {
    onNotice(`Restarting the embedded service, which ${fault}.`);
    // Or a command that starts now would join a service that is about to end.
    folder.withdraw(state.pid);
    return endService(state);
  }
  const cure = new Unit(folder, env).isInstalled ? 'slipway up --install' : 'slipway down';
  onNotice(`The embedded service ${fault}. Run \`${cure}\` when nothing is using it.`);
}

function whyOutdated(state: ServiceState, env: NodeJS.ProcessEnv): string | undefined {
  if (state.builtAt < builtAt() || state.isolated === undefined) return 'runs an older build of Slipway';
  const webhook = webhookMarkOf(env);
  return webhook && webhook !== state.webhook ? 'was started without this SLIPWAY_WEBHOOK_URL' : undefined;
}

/** Any number of commands may launch a service at once: all but the one that gets the lock just end. */
async function awaitService(folder: ServiceFolder, options: JoinOptions): Promise<ServiceState | undefined> {
  const began = Date.now();
  let launch: Launch | undefined;
  let [warned, askedSystemd] = [false, false];
  try {
    for (let state = folder.state(); ; state = folder.state()) {
      if (state) return state;
      if (launch?.failure) throw launch.failure;
      if (!launch?.running && !folder.lock.holder()) {
        if (!options.start) return undefined;
        // An installed service has settings of its own, which this command may lack.
        const started = !askedSystemd && (await new Unit(folder, options.env).start());
        askedSystemd = true;
        if (!started) launch = new Launch(folder, options);
      }
      const waited = Date.now() - began;
      if (waited > START_LIMIT_MS) throw new ServiceError('The embedded service does not start. Run `slipway down`.');
      if (waited > SLOW_START_MS && !warned) options.onNotice(`Waiting for the embedded service; see ${folder.log}`);
      warned = waited > SLOW_START_MS;
      await sleep(POLL_MS);
    }
  } finally {
    launch?.detach();
  }
}

class Launch {
  running = true;
  failure: Error | undefined;
  readonly #child: ChildProcess;

  constructor(folder: ServiceFolder, { env, onNotice }: JoinOptions) {
    const log = openSync(folder.log, 'a', 0o600);
    this.#child = spawn(process.execPath, [SERVICE_PROGRAM], {
      cwd: folder.home,
      // glibc would keep what each of the SDK's threads has freed in an arena of its own.
      env: { MALLOC_ARENA_MAX: '1', ...env, SLIPWAY_HOME: folder.home },
      detached: true,
      stdio: ['ignore', log, log, 'ipc'],
    });
    closeSync(log);
    const fail = (text: string): void => {
      this.failure ??= new ServiceError(`The embedded service did not start: ${text} Its log is ${folder.log}`);
    };
    this.#child.on('message', ({ kind, text }: LaunchMessage) => {
      if (kind === 'notice') onNotice(text);
      else if (kind === 'badSettings') this.failure = new SettingsError(text);
      else if (kind === 'trustNeeded') this.failure = new TrustNeeded(text);
      else fail(text);
    });
    this.#child.on('error', (error) => fail(`${error.message}.`));
    this.#child.on('close', (code, signal) => {
      if (code !== 0) fail(`it ended with ${signal ?? `exit code ${code}`}.`);
      this.running = false;
    });
  }

  detach(): void {
    if (this.#child.connected) this.#child.disconnect();
    this.#child.unref();
  }
}

// gRPC reconnects by itself, and once the service has ended another user may listen on its port. So Slipway's own
// clients connect through a gate in their own process, which finds the service and checks who answers each time.

function openRelay({ isolated }: ServiceState, find: () => Promise<ServiceState | undefined>): Promise<Gate> {
  const admits = admitsFor(isolated);
  const dial = async (): Promise<Socket> => {
    const state = await find();
    if (!state) throw new Error('The embedded service has stopped.');
    const socket = await dialTcp(LOOPBACK, Number(state.address.split(':')[1]));
    if (await admits(socket).catch(() => false)) return socket;
    socket.destroy();
    throw new Error(`Another user listens on ${state.address}.`);
  };
  return openGate({ port: 0, admits, serve: forwardTo(dial) });
}
