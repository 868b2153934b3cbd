// A home's systemd user unit, which keeps its service running across logouts and reboots.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { hasCode, makePrivateFolder, replaceFile, unlessMissing } from '../home/folder.ts';
import { ServiceError, SettingsError } from '../process/settings.ts';
import type { ServiceFolder } from './folder.ts';
import { environmentText, namesInEnvironment, ownerLine, settingsIn, unitText } from './unit-file.ts';

const read = (path: string): string | undefined => unlessMissing(() => readFileSync(path, 'utf8'));
const ignore = (): undefined => undefined;

/** Tells systemd that the service takes clients, if systemd has started it. */
export function notifyReady(env: NodeJS.ProcessEnv): void {
  if (env.NOTIFY_SOCKET) execFile('systemd-notify', ['--ready'], { env }, ignore);
}

export class Unit {
  readonly path: string;
  readonly name: string;
  readonly isInstalled: boolean;
  /** It may hold secrets, so it lies in the home. Anyone who can list units can read a unit's own settings. */
  readonly environmentFile: string;
  readonly #home: string;
  readonly #env: NodeJS.ProcessEnv;

  /** The first home gets the plain name. */
  constructor({ home, path }: ServiceFolder, env: NodeJS.ProcessEnv) {
    const units = join(env.XDG_CONFIG_HOME || join(env.HOME || homedir(), '.config'), 'systemd', 'user');
    const plain = join(units, 'slipway.service');
    const numbered = join(units, `slipway-${createHash('sha256').update(home).digest('hex').slice(0, 8)}.service`);
    const own = [plain, numbered].find((one) => existsSync(one) && read(one)?.includes(ownerLine(home)));
    this.path = own ?? (existsSync(plain) ? numbered : plain);
    this.name = basename(this.path);
    this.isInstalled = own !== undefined;
    this.environmentFile = join(path, 'environment');
    this.#home = home;
    // `su` and `sudo` leave it unset.
    this.#env = { ...env, XDG_RUNTIME_DIR: env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}` };
  }

  /** Returns once the service takes clients. False if there is no unit, or systemd could not do it. */
  start = (): Promise<boolean> => this.#tries('start');
  stop = (): Promise<boolean> => this.#tries('stop');

  settingNames = (): string[] => namesInEnvironment(read(this.environmentFile) ?? '');

  async requireSystemd(command: string[]): Promise<void> {
    await this.#systemctl(['show-environment']).catch((error: Error) => {
      throw new SettingsError(
        `No systemd runs for this user (${error.message}), so nothing was installed.\n` +
          `If this computer has systemd, run \`sudo loginctl enable-linger ${userInfo().username}\`, and try again. ` +
          `Otherwise have its service manager run \`slipway ${command.join(' ')}\` as this user, or use docker-compose.yml.`,
      );
    });
  }

  /** Returns once the service takes clients. If it does not, or `signal` aborts, all is put back as it was. */
  async install(command: string[], signal: AbortSignal): Promise<void> {
    const unit = unitText({ home: this.#home, environmentFile: this.environmentFile, command });
    await this.#requireOwnName();
    const before = { unit: read(this.path), environment: read(this.environmentFile) };
    const wasActive = await this.#tries('is-active');
    const undoLingering = await this.#linger();
    try {
      await this.#write(unit, environmentText(settingsIn(this.#env, this.#home)));
      await this.#restart(signal);
    } catch (error) {
      if (before.unit === undefined) await this.uninstall();
      else {
        await this.#write(before.unit, before.environment ?? '').catch(ignore);
        await this.#tries(wasActive ? 'restart' : 'stop');
      }
      await undoLingering();
      const outcome = this.isInstalled ? 'The unit is as it was before' : 'Nothing was installed';
      throw new ServiceError(`${outcome}. ${(error as Error).message}`);
    }
  }

  /** Works with no systemd too, as on a copy of a disk. Tells whether systemd has stopped the service. */
  async uninstall(): Promise<boolean> {
    const stopped = await this.#systemctl(['disable', '--now', this.name]).catch(ignore);
    const link = join(dirname(this.path), 'default.target.wants', this.name);
    for (const path of [link, this.path, this.environmentFile]) rmSync(path, { force: true });
    await this.#systemctl(['daemon-reload']).catch(ignore);
    await this.#systemctl(['reset-failed', this.name]).catch(ignore);
    return stopped !== undefined;
  }

  /** systemd may look in other folders than this environment names, and know another unit by this name. */
  async #requireOwnName(): Promise<void> {
    const known = await this.#systemctl(['show', this.name, '--property=FragmentPath', '--value']);
    const text = isAbsolute(known) ? read(known) : undefined;
    if (text !== undefined && !text.includes(ownerLine(this.#home)))
      throw new SettingsError(`${known} is not this home's unit, and has its name. Remove or rename it.`);
  }

  async #write(unit: string, environment: string): Promise<void> {
    makePrivateFolder(dirname(this.environmentFile));
    replaceFile(this.environmentFile, environment);
    mkdirSync(dirname(this.path), { recursive: true });
    replaceFile(this.path, unit);
    // systemd warns of a unit that only its owner can read.
    chmodSync(this.path, 0o644);
    await this.#systemctl(['daemon-reload']);
    // By its path, since systemd may have another XDG_CONFIG_HOME than this command.
    await this.#systemctl(['enable', this.path]);
  }

  async #restart(signal: AbortSignal): Promise<void> {
    const since = `--since=@${Date.now() / 1000}`;
    await this.#systemctl(['restart', this.name], signal).catch(async () => {
      if (signal.aborted) throw new Error('The installation was interrupted.');
      const filter = [`--user-unit=${this.name}`, since, '--lines=10', '--output=cat', '--quiet'];
      // Before that line, the earlier service has stopped.
      const log = (await this.#run('journalctl', filter).catch(ignore))?.replace(/^(.*\n)*Starting .*\.\.\.\n/, '');
      throw new Error(
        `The service did not start.${log ? ` Its log says:\n${log}` : ' Run it in the foreground to see why.'}`,
      );
    });
  }

  /** Without lingering, a user's units run only while the user is logged in. Returns how to undo it. */
  async #linger(): Promise<() => Promise<unknown>> {
    const { username } = userInfo();
    const lingers = await this.#run('loginctl', ['show-user', username, '--property=Linger']).catch(ignore);
    if (lingers === 'Linger=yes') return () => Promise.resolve();
    await this.#run('loginctl', ['enable-linger', username]).catch((error: Error) => {
      throw new SettingsError(
        `The service would end when you log out (${error.message}), so nothing was installed. ` +
          `Run \`sudo loginctl enable-linger ${username}\`, and try again.`,
      );
    });
    return () => this.#run('loginctl', ['disable-linger', username]).catch(ignore);
  }

  async #tries(verb: string): Promise<boolean> {
    return this.isInstalled && (await this.#systemctl([verb, this.name]).catch(ignore)) !== undefined;
  }

  #systemctl(args: string[], signal?: AbortSignal): Promise<string> {
    return this.#run('systemctl', ['--user', ...args], signal);
  }

  async #run(program: string, args: string[], signal?: AbortSignal): Promise<string> {
    try {
      return (await promisify(execFile)(program, args, { env: this.#env, signal })).stdout.trim();
    } catch (cause) {
      const complaint = (cause as { stderr?: string }).stderr?.trim().split('\n')[0] || `${program} failed`;
      throw new Error(hasCode(cause, 'ENOENT') ? `there is no ${program}` : complaint, { cause });
    }
  }
}
