import { ServiceFolder } from '../../worker/embedded/folder.ts';
import { runService } from '../../worker/embedded/service.ts';
import { stopService } from '../../worker/embedded/stop.ts';
import { ServiceError } from '../../worker/errors.ts';
import { slipwayHome } from '../../worker/home.ts';
import { createLog } from '../../worker/log.ts';
import { embeddedSettings } from '../../worker/settings.ts';
import { exitSoon, shutdownSignal } from '../../worker/signals.ts';

interface Options {
  logLevel?: string;
}

export async function run(options: Options): Promise<void> {
  const { env } = process;
  const log = createLog(env, options.logLevel);
  const settings = embeddedSettings(env);
  const folder = new ServiceFolder(slipwayHome(env));
  if (env.TEMPORAL_ADDRESS) console.error('note: commands will not use this service while TEMPORAL_ADDRESS is set.');
  if (folder.state()?.foreground === false && folder.countClients() === 0) {
    console.error('Taking over from the service in the background.');
    await stopService(folder);
  }

  const ran = await runService({
    ...{ folder, env, settings, log },
    foreground: true,
    signal: shutdownSignal(),
    onNotice: (message) => console.error(message),
    onReady: ({ address, ui }) => console.log(`Temporal UI: ${ui}\nTemporal:    ${address}\nStop with Ctrl-C.`),
  }).finally(exitSoon);
  if (ran) return;
  const ui = folder.state()?.ui;
  const where = ui ? `, with its UI at ${ui}` : '';
  throw new ServiceError(`The embedded service is already running${where}. \`slipway down\` stops it.`);
}
