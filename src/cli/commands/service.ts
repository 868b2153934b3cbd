import { remoteVariableIn } from '../../temporal/settings.ts';
import { makePrivateFolder, slipwayHome } from '../../worker/home/folder.ts';
import { createLog } from '../../worker/process/log.ts';
import { ServiceError, SettingsError } from '../../worker/process/settings.ts';
import { exitSoon, shutdownSignal } from '../../worker/process/signals.ts';
import { keepHomePrivate, ServiceFolder, stopService } from '../../worker/service/folder.ts';
import { runService } from '../../worker/service/service.ts';
import { embeddedSettings } from '../../worker/service/settings.ts';
import { askForTrust } from '../../worker/service/trust.ts';
import { notifyReady, Unit } from '../../worker/service/unit.ts';
import { confirmOnTerminal } from '../session.ts';
import type { InstallFlags } from './install.ts';

export async function up(options: InstallFlags & { install?: boolean; uninstall?: boolean }): Promise<void> {
  if (options.install) return (await import('./install.ts')).install(options);
  if ((options.listen ?? options.url ?? options.tlsCert ?? options.tlsKey) !== undefined)
    throw new SettingsError("A server's flags go only with --install. `slipway server` runs one in the foreground.");
  if (options.uninstall) return (await import('./install.ts')).uninstall();
  const { env } = process;
  const log = createLog(env, options.logLevel);
  const settings = embeddedSettings(env);
  const folder = new ServiceFolder(slipwayHome(env));
  makePrivateFolder(folder.home);
  keepHomePrivate(folder.home);
  const remote = remoteVariableIn(env);
  if (remote) console.error(`note: commands will not use this service while ${remote} is set.`);
  if (folder.state()?.foreground === false && folder.countClients() === 0) {
    console.error('Taking over from the service in the background.');
    await stopService(folder);
  }

  const signal = shutdownSignal();
  const serve = (): Promise<boolean> =>
    runService({
      ...{ folder, env, settings, log },
      foreground: true,
      signal,
      onNotice: (message) => console.error(message),
      onReady({ address, ui }) {
        console.log(`Temporal UI: ${ui}\nTemporal:    ${address}\nStop with Ctrl-C.`);
        notifyReady(env);
      },
    });
  const ran = await serve()
    .catch((error: unknown) => askForTrust(error, folder, confirmOnTerminal).then(serve))
    .finally(exitSoon);
  if (ran) return;
  const ui = folder.state()?.ui;
  const where = ui ? `, with its UI at ${ui}` : '';
  throw new ServiceError(`The embedded service is already running${where}. \`slipway down\` stops it.`);
}

export async function down(): Promise<void> {
  const home = slipwayHome();
  keepHomePrivate(home);
  const folder = new ServiceFolder(home);
  const unit = new Unit(folder, process.env);
  // First, or systemd would start it again.
  const stoppedUnit = await unit.stop();
  const stopped = await stopService(folder);
  if (stoppedUnit)
    return console.log(`${unit.name} has stopped. A command on this computer, or the next boot, starts it again.`);
  console.log(
    stopped
      ? 'The embedded service has stopped. Unfinished work goes on when a command starts it again.'
      : 'The embedded service is not running.',
  );
}
