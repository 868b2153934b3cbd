// What applying machines would do. It only reads, and needs no Temporal service.
import { randomUUID } from 'node:crypto';
import type { ProxmoxClients } from '../clients/proxmox/index.ts';
import type { ObjectRef } from '../model/ids.ts';
import { resolve, type ImagePlace } from '../model/image.ts';
import type { PlacementResponse } from '../model/ledger.ts';
import type { MachineSpec } from '../model/machine-spec.ts';
import { findImage } from '../proxmox/images.ts';
import { placeMachines, placementRequestOf, type Bookings } from '../proxmox/place.ts';

export interface MachinePlan {
  ref: ObjectRef;
  /** A place, the VMs that carry this machine's tag already, or why it would wait or fail. */
  response: PlacementResponse;
  /** Given for the first machine that needs this download. */
  download?: ImagePlace & { url: string };
}

/** Places the machines together, as the `placement` workflow would if nothing else were being built. */
export async function planMachines(
  clients: ProxmoxClients,
  machines: { ref: ObjectRef; spec: MachineSpec }[],
  { adopt, cordonsOf }: { adopt: boolean } & Pick<Bookings, 'cordonsOf'>,
): Promise<MachinePlan[]> {
  const considered = new Set<string>();

  async function downloadFor(spec: MachineSpec, response: PlacementResponse): Promise<MachinePlan['download']> {
    const [{ cluster }, image] = [spec, resolve(spec)];
    const { host, importStorage } = (response.kind === 'granted' && response.reservation.placement) || {};
    if (!image || !('url' in image) || !host || !importStorage) return undefined;
    const key = JSON.stringify([image.url, cluster.connection, importStorage.name, importStorage.shared || host]);
    if (considered.has(key)) return undefined;
    considered.add(key);
    const place = { host, storage: importStorage.name };
    const present = await findImage(await clients.connect(cluster.connection), image, place);
    return present ? undefined : { ...place, url: image.url };
  }

  const requests = machines.map(({ ref, spec }) => ({ ...placementRequestOf(ref, spec, randomUUID()), adopt }));
  const responses = await placeMachines(clients, {}, requests, { cordonsOf });
  return Promise.all(
    machines.map(async ({ ref, spec }, index) => {
      const response = responses[index] as PlacementResponse;
      return { ref, response, download: await downloadFor(spec, response) };
    }),
  );
}
