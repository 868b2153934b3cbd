// What applying machines would do. It only reads, and needs no Temporal service.
import { randomUUID } from 'node:crypto';
import { ProxmoxClients } from '../clients/proxmox/index.ts';
import type { ObjectRef } from '../model/ids.ts';
import { resolve, type ImagePlace } from '../model/image.ts';
import type { Answer } from '../model/ledger.ts';
import type { MachineSpec } from '../model/machine-spec.ts';
import type { ActivityDependencies } from '../activities/dependencies.ts';
import { hasImage } from '../proxmox/images.ts';
import { placeMachines, wantOf } from '../proxmox/place.ts';

export interface MachinePlan {
  ref: ObjectRef;
  /** A place, the VMs that carry this machine's tag already, or why it would wait or fail. */
  answer: Answer;
  /** Given for the first machine that needs this download. */
  download?: ImagePlace & { url: string };
}

/** Places the machines together, as the `placement` workflow would if nothing else were being built. */
export async function planMachines(
  machines: { ref: ObjectRef; spec: MachineSpec }[],
  { secrets, schedulerSettings }: Pick<ActivityDependencies, 'secrets' | 'schedulerSettings'>,
): Promise<MachinePlan[]> {
  const clients = new ProxmoxClients(secrets);
  const considered = new Set<string>();

  async function downloadFor({ vm, cluster }: MachineSpec, answer: Answer): Promise<MachinePlan['download']> {
    const image = resolve(vm.image, cluster.machineImages);
    const { host, importStorage } = (answer.kind === 'granted' && answer.reservation.placement) || {};
    if (!image || 'template' in image || !host || !importStorage) return undefined;
    const key = JSON.stringify([image.url, cluster.connection, importStorage.name, importStorage.shared || host]);
    if (considered.has(key)) return undefined;
    considered.add(key);
    const place = { host, storage: importStorage.name };
    const present = await hasImage(await clients.connect(cluster.connection), image, place);
    return present ? undefined : { ...place, url: image.url };
  }

  try {
    const wants = machines.map(({ ref, spec }) => wantOf(ref, spec, randomUUID()));
    const answers = await placeMachines(clients, schedulerSettings, wants, []);
    return await Promise.all(
      machines.map(async ({ ref, spec }, index) => {
        const answer = answers[index] as Answer;
        return { ref, answer, download: await downloadFor(spec, answer) };
      }),
    );
  } finally {
    await clients.close();
  }
}
