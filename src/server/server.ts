// `slipway server`: a worker, on the embedded Temporal or on another, behind the door.
import type { Logger } from 'pino';
import { findTemporal } from '../operations/session.ts';
import { remoteVariableIn, type TemporalService } from '../temporal/settings.ts';
import { makePrivateFolder, serverFolderOf, slipwayHome } from '../worker/home/folder.ts';
import { FileSecrets } from '../worker/home/file-secrets.ts';
import { recordServer } from '../worker/home/server.ts';
import { Metrics } from '../worker/metrics.ts';
import { ServiceError } from '../worker/process/settings.ts';
import { aborted, pause } from '../worker/process/signals.ts';
import { startWorker } from '../worker/run.ts';
import { keepHomePrivate, ServiceFolder, stopService } from '../worker/service/folder.ts';
import { embeddedService } from '../worker/service/join.ts';
import { runService } from '../worker/service/service.ts';
import { embeddedSettings } from '../worker/service/settings.ts';
import { loadCertificate, type Certificate } from './certificate.ts';
import { listenAt, type Inside } from './door.ts';
import { checkFlags, urlOf, type ServerFlags } from './settings.ts';

export interface ServerOptions extends ServerFlags {
  env: NodeJS.ProcessEnv;
  log: Logger;
  signal: AbortSignal;
  onNotice: (message: string) => void;
  onReady: (server: { url: string; certificate: Certificate }) => void;
}

type Open = (inside: Omit<Inside, 'metrics'>) => void;

const RENEWAL_CHECK_MS = 60_000;

export async function runServer(options: ServerOptions): Promise<void> {
  const { env, log } = options;
  const [flags, home, ending] = [checkFlags(options), slipwayHome(env), new AbortController()];
  makePrivateFolder(new FileSecrets(home).folder);
  keepHomePrivate(home);
  const certificate = await loadCertificate(home, flags);
  const door = await listenAt(flags.listen, certificate, env, log);
  const [settings, metrics] = [{ ...flags, url: urlOf(flags, door.port) }, new Metrics()];
  const open: Open = (inside) => {
    makePrivateFolder(serverFolderOf(home));
    recordServer(home, settings, certificate.cert);
    door.open({ ...inside, metrics: metrics.registry });
    options.onReady({ url: settings.url, certificate });
    if (flags.tlsCert) void followRenewals();
  };

  async function followRenewals(): Promise<void> {
    for (let { fingerprint } = certificate; await pause(RENEWAL_CHECK_MS, ending.signal);) {
      // A renewal writes two files, so one look may find a pair that does not match.
      const renewed = await loadCertificate(home, flags).catch((error: Error) => void log.warn(error.message));
      if (!renewed || renewed.fingerprint === fingerprint) continue;
      door.useCertificate(renewed);
      recordServer(home, settings, renewed.cert);
      ({ fingerprint } = renewed);
      log.info({ fingerprint }, 'Serving the renewed certificate');
    }
  }

  try {
    await (remoteVariableIn(env) ? runOnOwnTemporal : runOnEmbedded)(options, metrics, open);
  } finally {
    ending.abort();
    door.close();
    metrics.close();
  }
}

async function runOnEmbedded(
  { env, log, signal, onNotice }: ServerOptions,
  metrics: Metrics,
  open: Open,
): Promise<void> {
  const [folder, settings] = [new ServiceFolder(slipwayHome(env)), embeddedSettings(env)];
  if (folder.state()?.foreground === false) {
    onNotice('Taking over from the service in the background.');
    await stopService(folder);
  }
  const ran = await runService({
    ...{ folder, env, settings, log, signal, onNotice, metrics, foreground: true },
    onReady: (addresses, { client, dialUi }) =>
      open({ temporal: client, service: embeddedService(addresses), ui: dialUi }),
  });
  if (!ran) throw new ServiceError(`A service is already running in ${folder.home}. \`slipway down\` stops it.`);
}

async function runOnOwnTemporal(
  { env, log, signal, onNotice }: ServerOptions,
  metrics: Metrics,
  open: Open,
): Promise<void> {
  const service = (await findTemporal({ env, start: false, onNotice })) as TemporalService;
  const worker = startWorker({ env, log, metrics, findTemporal: () => Promise.resolve(service) });
  void aborted(signal).then(() => worker.stop());
  try {
    const temporal = await worker.ready;
    if (temporal) open({ temporal, service, ui: service.ui });
    await worker.done;
  } finally {
    await worker.stop();
  }
}
