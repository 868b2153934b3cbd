// The Proxmox activities: the functions of src/proxmox, each given its client.
import { ProxmoxClients, type ProxmoxApi } from '../clients/proxmox/index.ts';
import type { DesiredVm, Sweep, VmRef } from '../model/attempt.ts';
import type { Connection } from '../model/connection.ts';
import type { ObjectRef } from '../model/ids.ts';
import type { PlacementRequest } from '../model/ledger.ts';
import type { MachineSpec } from '../model/machine-spec.ts';
import type { Claim } from '../model/machine.ts';
import type { Quarantine, Reservation } from '../model/scheduling.ts';
import type { ActivityDependencies } from './dependencies.ts';
import { withReasons } from './edge.ts';
import { watchForLateVm } from './sweep.ts';
import { configureVm, moveDisk, resizeDisk } from '../proxmox/configure-vm.ts';
import { createVm } from '../proxmox/create-vm.ts';
import { destroyVm } from '../proxmox/destroy-vm.ts';
import { removeFiles } from '../proxmox/files.ts';
import { findIsoStorage } from '../proxmox/inventory.ts';
import { awaitTasks } from '../proxmox/late-writes.ts';
import { findVm } from '../proxmox/find-vms.ts';
import { ejectSeed, readAddresses } from '../proxmox/guest.ts';
import { downloadImage, importTemplate, makeTemplate } from '../proxmox/images.ts';
import { templateIdentity } from '../proxmox/marks.ts';
import { watchMachines } from './observe.ts';
import { placeMachines, prepare, siteOf } from '../proxmox/place.ts';
import { findPoolVms } from '../proxmox/pool-vms.ts';
import { inspectVm, startVm, stopVm } from '../proxmox/power.ts';
import { retagVm } from '../proxmox/retag.ts';
import { readPayloads, writeSeed } from './seed.ts';

export type ProxmoxActivities = ReturnType<typeof createProxmoxActivities>;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The type is derived from this table.
export function createProxmoxActivities({ source, secrets, temporal, schedulerSettings }: ActivityDependencies) {
  const clients = new ProxmoxClients(secrets);
  const onCluster =
    <Args extends unknown[], Result>(work: (api: ProxmoxApi, ...args: Args) => Promise<Result>) =>
    async (connection: Connection, ...args: Args): Promise<Result> =>
      work(await clients.connect(connection), ...args);
  const onVm =
    <Args extends unknown[], Result>(work: (api: ProxmoxApi, claim: Claim, ...args: Args) => Promise<Result>) =>
    ({ connection, claim }: VmRef, ...args: Args): Promise<Result> =>
      onCluster(work)(connection, claim, ...args);

  return withReasons({
    async prepare(ref: ObjectRef, spec: MachineSpec, uuid: string) {
      // A machine that cannot boot yet must not hold a place.
      await readPayloads(secrets, spec.vm);
      return onCluster(prepare)(spec.cluster.connection, ref, spec, uuid);
    },
    placeMachines: (requests: PlacementRequest[], reservations: Reservation[], quarantined?: Quarantine[]) =>
      placeMachines(clients, schedulerSettings, requests, reservations, quarantined),
    findVm: onCluster(findVm),
    findPoolVms: onCluster(findPoolVms),
    findIsoStorage: onCluster(findIsoStorage),
    downloadImage: onCluster(downloadImage),
    identifyTemplate: (...args: Parameters<typeof templateIdentity>) => Promise.resolve(templateIdentity(...args)),
    importTemplate: onVm(importTemplate),
    makeTemplate: onVm(makeTemplate),
    writeSeed: onVm((api, claim, desired: DesiredVm, notAfter: number) =>
      writeSeed(api, secrets, claim, desired, notAfter),
    ),
    createVm: onVm(createVm),
    configureVm: onVm(configureVm),
    moveDisk: onVm(moveDisk),
    resizeDisk: onVm(resizeDisk),
    startVm: onVm(startVm),
    inspectVm: onVm(inspectVm),
    readAddresses: onVm(readAddresses),
    ejectSeed: onVm(ejectSeed),
    retagVm: onVm(retagVm),
    awaitTasks: onVm(awaitTasks),
    nameSite: onCluster(siteOf),
    watchForLateVm: onCluster((api, sweep: Sweep) => watchForLateVm(api, temporal, sweep)),
    stopVm: onVm(stopVm),
    destroyVm: onVm(destroyVm),
    removeFiles: onCluster(removeFiles),
    watchMachines: () => watchMachines(clients, temporal, source),
  });
}
