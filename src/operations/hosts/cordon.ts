import type { Client } from '@temporalio/client';
import { setTimeout as sleep } from 'node:timers/promises';
import { CORDON_SIGNAL, cordonsOf, type CordonRequest, type HostRef } from '../../core/hosts.ts';
import { FILE_SOURCE } from '../../core/ids.ts';
import { cancelCommandOf, KEEP_CORDONED_SIGNAL, maintenanceIdOf } from '../../core/maintenance/protocol.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import { siteOf } from '../../proxmox/hosts/place.ts';
import { readMaintenance } from '../../temporal/maintenance.ts';
import { readCordons } from '../../temporal/records.ts';
import { signalIfRunning, signalWithStart } from '../../temporal/workflows.ts';
import { chooseCluster, type ClusterOptions } from '../clusters/get.ts';
import { InputError } from '../errors.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';

export interface HostOptions extends ClusterOptions {
  host: string;
}

const WORKER_TIMEOUT_MS = 30_000;

/** A cordoned host takes no new machine, of any source. False if it was as asked already. */
export async function setCordon(session: Session, cordoned: boolean, options: HostOptions): Promise<boolean> {
  const { spec } = chooseCluster(session, options);
  const { site, host } = await withProxmox(session, [], async (clients) =>
    findHost(session, await clients.connect(spec.connection), options.host),
  );
  const temporal = await session.temporal();
  await heedMaintenance(temporal, { site, host }, cordoned);
  const isAsAsked = async (): Promise<boolean> => (await readCordons(temporal, site)).includes(host) === cordoned;
  if (await isAsAsked()) return false;

  await signalWithStart(temporal, FILE_SOURCE, cordonsOf(site), CORDON_SIGNAL.name, {
    host,
    cordoned,
  } satisfies CordonRequest);
  for (const deadline = Date.now() + WORKER_TIMEOUT_MS; !(await isAsAsked()); await sleep(50)) {
    if (Date.now() > deadline)
      throw new Error('No worker has answered, so this holds only once `slipway worker` is running.');
  }
  return true;
}

/** While a host has its turn, a person's cordon outlasts the maintenance's, and that one cannot be lifted. */
export async function heedMaintenance(
  temporal: Client,
  { site, host }: Pick<HostRef, 'site' | 'host'>,
  cordoned: boolean,
): Promise<void> {
  const { status, isRunning } = (await readMaintenance(temporal, site)) ?? {};
  if (!isRunning || status?.turn?.host !== host) return;
  if (cordoned) await signalIfRunning(temporal, maintenanceIdOf(site), KEEP_CORDONED_SIGNAL.name, host);
  else
    throw new InputError(
      `${host} has its turn in a maintenance, and takes no machine until that ends. ${status.message} To call it off, run \`${cancelCommandOf(status)}\`.`,
    );
}

/** One that has left the cluster can still be uncordoned. */
export async function findHost(session: Session, api: ProxmoxApi, host: string): Promise<HostRef> {
  const [nodes, clusterId, site] = await Promise.all([api.nodes(), api.clusterId(), siteOf(api)]);
  const names = nodes.map(({ node }) => node);
  if (names.includes(host) || (await readCordons(await session.temporal(), site)).includes(host))
    return { site, clusterId, host };
  throw new InputError(`The cluster has no host ${host}. It has ${names.join(', ')}.`);
}
