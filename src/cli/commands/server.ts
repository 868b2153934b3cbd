import { runServer } from '../../server/server.ts';
import type { ServerFlags } from '../../server/settings.ts';
import { slipwayHome } from '../../worker/home/folder.ts';
import { certificateFileOf } from '../../worker/home/server.ts';
import { Tokens } from '../../worker/home/tokens.ts';
import { createLog } from '../../worker/process/log.ts';
import { exitSoon, shutdownSignal } from '../../worker/process/signals.ts';
import { ServiceFolder } from '../../worker/service/folder.ts';
import { askForTrust } from '../../worker/service/trust.ts';
import { notifyReady } from '../../worker/service/unit.ts';
import { confirmOnTerminal } from '../session.ts';

export async function run({ logLevel, ...flags }: ServerFlags & { logLevel?: string }): Promise<void> {
  const { env } = process;
  const [home, log, signal] = [slipwayHome(env), createLog(env, logLevel), shutdownSignal()];
  // An operation whose client has gone may leave calls behind that fail, and those must not end everyone's server.
  process.on('unhandledRejection', (err) => log.warn({ err }, 'A call failed that nothing waited for'));
  const serve = (): Promise<void> =>
    runServer({
      ...{ ...flags, env, log, signal },
      onNotice: (message) => console.error(message),
      onReady({ url, certificate: { fingerprint } }) {
        console.log(`Server:      ${url}\nFingerprint: ${fingerprint}\nCertificate: ${certificateFileOf(home)}`);
        if (new Tokens(home).list().length === 0)
          console.log('Nobody has a token yet. Run `slipway token create NAME` here.');
        notifyReady(env);
      },
    });
  await serve()
    .catch((error: unknown) => askForTrust(error, new ServiceFolder(home), confirmOnTerminal).then(serve))
    .finally(exitSoon);
}
