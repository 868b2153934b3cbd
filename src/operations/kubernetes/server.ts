// Whether an autoscaled cluster would find `slipway server`.
import { once } from 'node:events';
import { connect } from 'node:net';
import { NEEDS_SERVER } from '../../core/kubernetes/autoscaler.ts';
import { whyUnreachable } from '../../kubernetes/kubeadm/autoscaler.ts';
import { readDoor, readServerSettings } from '../../worker/home/server.ts';
import { parseListen } from '../../worker/process/settings.ts';

/** `api` is the cluster's address. */
export async function whyNoServer(home: string, api: string): Promise<string | undefined> {
  return (await isListening(home)) ? whyUnreachable(readDoor(home), api) : NEEDS_SERVER;
}

/** The home keeps the settings of a server that has been stopped. */
async function isListening(home: string): Promise<boolean> {
  const settings = readServerSettings(home);
  if (!settings) return false;
  const { host, port } = parseListen('--listen', settings.listen);
  const socket = connect({ host, port: port || Number(new URL(settings.url).port) });
  return once(socket, 'connect', { signal: AbortSignal.timeout(5_000) })
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
