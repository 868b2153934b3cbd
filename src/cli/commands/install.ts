// `slipway up --install` and `--uninstall`.
import { loadCertificate } from '../../server/certificate.ts';
import { checkFlags, type ServerFlags } from '../../server/settings.ts';
import { remoteService, remoteVariableIn } from '../../temporal/settings.ts';
import { eventSettings } from '../../worker/events/settings.ts';
import { makePrivateFolder, slipwayHome } from '../../worker/home/folder.ts';
import { readServerSettings } from '../../worker/home/server.ts';
import { COMMAND_LINE } from '../../worker/process/build.ts';
import { createLog } from '../../worker/process/log.ts';
import { SettingsError } from '../../worker/process/settings.ts';
import { shutdownSignal } from '../../worker/process/signals.ts';
import { keepHomePrivate, ServiceFolder } from '../../worker/service/folder.ts';
import { findIsolation } from '../../worker/service/namespace.ts';
import { embeddedSettings } from '../../worker/service/settings.ts';
import { askForTrust, requireTrust } from '../../worker/service/trust.ts';
import { settingsIn } from '../../worker/service/unit-file.ts';
import { Unit } from '../../worker/service/unit.ts';
import { confirmOnTerminal, printNote } from '../session.ts';

export type InstallFlags = Partial<ServerFlags> & { logLevel?: string };

export async function install(flags: InstallFlags): Promise<void> {
  const { env } = process;
  const folder = new ServiceFolder(slipwayHome(env));
  const server = serverOf(flags, folder.home);
  const command = commandOf(server, flags.logLevel);
  const remote = remoteVariableIn(env);
  if (remote && !server)
    throw new SettingsError(`No command would use this service while ${remote} is set. Unset it, or add --listen.`);
  // What the service would refuse is refused before anything is touched.
  createLog(env, flags.logLevel);
  eventSettings(env);
  if (remote) remoteService(env);
  if (server?.tlsCert) await loadCertificate(folder.home, server);
  const { trustLocalUsers } = embeddedSettings(env);

  const unit = new Unit(folder, env);
  await unit.requireSystemd(command);
  makePrivateFolder(folder.path);
  keepHomePrivate(folder.home);
  if (!remote && !trustLocalUsers) await settleTrust(folder, env);
  const names = Object.keys(settingsIn(env, folder.home)).sort();
  const dropped = unit.settingNames().filter((name) => !names.includes(name));
  await unit.install([process.execPath, COMMAND_LINE, ...command], shutdownSignal());

  console.log(`Installed ${unit.name}. It runs \`slipway ${command.join(' ')}\` now, and after each reboot.`);
  console.log(`Settings:    ${names.join(', ')}, in ${unit.environmentFile}`);
  console.log(`Log:         journalctl --user-unit ${unit.name}`);
  const url = server && readServerSettings(folder.home)?.url;
  if (server && url)
    console.log(`Server:      ${url}\nFingerprint: ${(await loadCertificate(folder.home, server)).fingerprint}`);
  if (dropped.length > 0)
    printNote(`These are not set here, so the service no longer has them: ${dropped.join(', ')}.`);
}

/** Undefined where the service is no server. */
function serverOf({ listen, url, tlsCert, tlsKey }: InstallFlags, home: string): ServerFlags | undefined {
  if (listen !== undefined) return checkFlags({ listen, url, tlsCert, tlsKey });
  if ((url ?? tlsCert ?? tlsKey) === undefined) return readServerSettings(home);
  throw new SettingsError('--url, --tls-cert and --tls-key go only with --listen.');
}

function commandOf(server: ServerFlags | undefined, logLevel: string | undefined): string[] {
  const { listen, url, tlsCert, tlsKey } = server ?? {};
  const flags = {
    '--listen': listen,
    '--url': url,
    '--tls-cert': tlsCert,
    '--tls-key': tlsKey,
    '--log-level': logLevel,
  };
  return [server ? 'server' : 'up', ...Object.entries(flags).flatMap(([flag, value]) => (value ? [flag, value] : []))];
}

/** The unit has no terminal to ask on. */
async function settleTrust(folder: ServiceFolder, env: NodeJS.ProcessEnv): Promise<void> {
  const isolation = await findIsolation(env);
  try {
    if ('obstacle' in isolation) requireTrust(folder, isolation.obstacle);
  } catch (error) {
    await askForTrust(error, folder, confirmOnTerminal);
  }
}

export async function uninstall(): Promise<void> {
  const folder = new ServiceFolder(slipwayHome());
  const unit = new Unit(folder, process.env);
  if (!unit.isInstalled) return console.log(`No unit is installed for ${folder.home}.`);
  const stopped = await unit.uninstall();
  if (!stopped) printNote('systemd did not answer. If the service still runs, `slipway down` stops it.');
  console.log(
    `${stopped ? 'Stopped and removed' : 'Removed'} ${unit.name}. The VMs and ${folder.home} stay as they are.`,
  );
  console.log('Lingering stays on, since other units may need it. `loginctl disable-linger` ends it.');
}
