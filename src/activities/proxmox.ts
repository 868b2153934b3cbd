// The Proxmox activities: the functions of src/proxmox, each given its client.
import { setTimeout as delay } from 'node:timers/promises';
import { activityInfo } from '@temporalio/activity';
import type { ProxmoxApi } from '../clients/proxmox/index.ts';
import type { DesiredVm, Sweep, VmRef } from '../model/attempt.ts';
import type { Connection } from '../model/connection.ts';
import { workflowIdOf, type ObjectRef } from '../model/ids.ts';
import type { AddressRequest, Grant } from '../model/addresses.ts';
import { isLocalFile, type ImagePlace, type UrlImage } from '../model/image.ts';
import type { PlacementRequest } from '../model/ledger.ts';
import type { MachineSpec, VmSpec } from '../model/machine-spec.ts';
import type { Claim } from '../model/machine.ts';
import type { Patient } from '../model/pool-record.ts';
import type { Quarantine, Reservation } from '../model/scheduling.ts';
import type { Succession } from '../model/successors.ts';
import type { ActivityDependencies } from './dependencies.ts';
import { grantAddresses } from './addresses.ts';
import { InstallationClients } from './installation-clients.ts';
import { stageByUpload } from './upload-image.ts';
import { withReasons } from './edge.ts';
import { findSuccessorPlaces } from './successors.ts';
import { watchForLateVm } from './sweep.ts';
import { readCordons } from '../registry/cordons.ts';
import { lookAtMachine } from '../registry/machines.ts';
import { bootVm } from '../proxmox/boot-vm.ts';
import { changeDisk, changeSettings, setHa } from '../proxmox/change-vm.ts';
import { reviewVm } from '../proxmox/review-vm.ts';
import { findCloneSources } from '../proxmox/clone-sources.ts';
import { confirmSymptoms, countNotRunning } from '../proxmox/health.ts';
import { migrateVm } from '../proxmox/migrate-vm.ts';
import { planChange } from '../proxmox/plan-change.ts';
import { planMove } from '../proxmox/plan-move.ts';
import { configureVm, moveDisk, resizeDisk } from '../proxmox/configure-vm.ts';
import { createVm } from '../proxmox/create-vm.ts';
import { destroyVm } from '../proxmox/destroy-vm.ts';
import { removeFiles } from '../proxmox/files.ts';
import { findIsoStorage, readInventory } from '../proxmox/inventory.ts';
import { awaitTasks } from '../proxmox/late-writes.ts';
import { findVm } from '../proxmox/find-vms.ts';
import { checkGuest, readAddresses } from '../proxmox/guest.ts';
import { downloadImage, importTemplate, makeTemplate } from '../proxmox/images.ts';
import { markFoundVm } from '../proxmox/mark-vm.ts';
import { templateIdentity } from '../proxmox/marks.ts';
import { watchMachines } from './observe.ts';
import { placeMachines, prepare, siteOf, type Preparation } from '../proxmox/place.ts';
import { findPoolVms } from '../proxmox/pool-vms.ts';
import { inspectVm, setOnBoot, shutDownVm, startVm, stopVm } from '../proxmox/power.ts';
import { retagVm } from '../proxmox/retag.ts';
import { ejectSeed, insertSeed } from '../proxmox/seed-drive.ts';
import { checkOf, seedUseOf } from '../seed/index.ts';
import { canRemakeSeed, readPayloads, writeSeed } from './seed.ts';

/** No guest has booted sooner, and asking a silent agent holds one of the host's workers. */
const FIRST_ASK_AFTER_MS = 2_000;

export type ProxmoxActivities = ReturnType<typeof createProxmoxActivities>;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The type is derived from this table.
export function createProxmoxActivities({
  source,
  secrets,
  temporal,
  schedulerSettings,
  imageLimit,
}: ActivityDependencies) {
  const clients = new InstallationClients(secrets, temporal);
  const onCluster =
    <Args extends unknown[], Result>(work: (api: ProxmoxApi, ...args: Args) => Promise<Result>) =>
    async (connection: Connection, ...args: Args): Promise<Result> =>
      work(await clients.connect(connection), ...args);
  const onVm =
    <Args extends unknown[], Result>(work: (api: ProxmoxApi, claim: Claim, ...args: Args) => Promise<Result>) =>
    ({ connection, claim }: VmRef, ...args: Args): Promise<Result> =>
      onCluster(work)(connection, claim, ...args);

  return withReasons({
    async prepare(ref: ObjectRef, spec: MachineSpec, uuid: string): Promise<Preparation> {
      // A machine that cannot boot yet must not hold a place.
      const payloads = await readPayloads(secrets, spec.vm);
      const seed = { seedCheck: checkOf(payloads), seedUse: seedUseOf(spec.vm, payloads) };
      return { ...(await onCluster(prepare)(spec.cluster.connection, ref, spec, uuid)), ...seed };
    },
    placeMachines: (requests: PlacementRequest[], reservations: Reservation[], quarantined?: Quarantine[]) =>
      placeMachines(clients, schedulerSettings, requests, {
        ...{ reservations, quarantined },
        cordonsOf: (site) => readCordons(temporal, site),
      }),
    findSuccessorPlaces: (spec: MachineSpec, succession: Succession) =>
      findSuccessorPlaces(clients, { secrets, schedulerSettings, temporal }, spec, succession),
    findVm: onCluster(findVm),
    findPoolVms: onCluster(findPoolVms),
    findIsoStorage: onCluster(findIsoStorage),
    downloadImage: onCluster(downloadImage),
    uploadImage: onCluster((api, image: UrlImage, place: ImagePlace) => {
      if (isLocalFile(image)) secrets.requireImageFile(image);
      return stageByUpload(api, { image, place, limit: imageLimit }, temporal);
    }),
    grantAddresses: (requests: AddressRequest[], grants: Grant[]) =>
      grantAddresses(clients, temporal, requests, grants),
    identifyTemplate: (...args: Parameters<typeof templateIdentity>) => Promise.resolve(templateIdentity(...args)),
    importTemplate: onVm(importTemplate),
    makeTemplate: onVm(makeTemplate),
    writeSeed: onVm((api, claim, desired: DesiredVm, notAfter: number) =>
      writeSeed(api, secrets, claim, desired, notAfter),
    ),
    createVm: onVm(createVm),
    bootVm: onVm(bootVm),
    configureVm: onVm(configureVm),
    moveDisk: onVm(moveDisk),
    resizeDisk: onVm(resizeDisk),
    startVm: onVm(startVm),
    inspectVm: onVm(inspectVm),
    async readAddresses(vm: VmRef, virtualIp: string | undefined): Promise<string[]> {
      if (activityInfo().attempt === 1) await delay(FIRST_ASK_AFTER_MS);
      return onVm(readAddresses)(vm, virtualIp);
    },
    checkGuest: onVm(checkGuest),
    ejectSeed: onVm(ejectSeed),
    markFoundVm: onCluster(markFoundVm),
    retagVm: onVm(retagVm),
    planChange: onVm(planChange),
    changeSettings: onVm(changeSettings),
    changeDisk: onVm(changeDisk),
    setHa: onVm(setHa),
    reviewVm: onVm(reviewVm),
    shutDownVm: onVm(shutDownVm),
    setOnBoot: onVm(setOnBoot),
    planMove: onVm(planMove),
    canRemakeSeed: (vm: VmSpec, seedCheck?: string) => canRemakeSeed(secrets, vm, seedCheck),
    migrateVm: onVm(migrateVm),
    insertSeed: onVm(insertSeed),
    findTemplate: onCluster(async (api, template: number | string) =>
      findCloneSources(api, await readInventory(api), template),
    ),
    confirmSymptoms: onCluster(async (api, pool: ObjectRef, patients: Patient[]) => {
      const members = await Promise.all(
        patients.map(({ name }) => lookAtMachine(temporal, workflowIdOf('machine', { ...pool, name }))),
      );
      return confirmSymptoms(
        api,
        patients.map((patient, index) => ({ ...patient, clusterId: members[index]?.vm?.clusterId })),
      );
    }),
    countNotRunning: onCluster(countNotRunning),
    awaitTasks: onVm(awaitTasks),
    nameSite: onCluster(siteOf),
    watchForLateVm: onCluster((api, sweep: Sweep) => watchForLateVm(api, temporal, sweep)),
    stopVm: onVm(stopVm),
    destroyVm: onVm(destroyVm),
    removeFiles: onCluster(removeFiles),
    watchMachines: () => watchMachines(clients, temporal, source),
  });
}
