// The Proxmox activities: the functions of src/proxmox, each given its client.
import { activityInfo } from '@temporalio/activity';
import { setTimeout as delay } from 'node:timers/promises';
import type { AddressRequest, Grant } from '../../core/addresses/leases.ts';
import type { Connection } from '../../core/connection.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { isLocalFile, type ImagePlace, type UrlImage } from '../../core/image.ts';
import type { DesiredVm, FileRemoval, Sweep, VmRef } from '../../core/machine/attempt.ts';
import type { Claim } from '../../core/machine/claim.ts';
import type { MachineSpec, VmSpec } from '../../core/machine/spec.ts';
import type { Succession, SuccessorPlaces } from '../../core/machine/successors.ts';
import type { UnhealthyMember } from '../../core/pool/healing.ts';
import type { PoolSurvey } from '../../core/pool/outdated.ts';
import type { Quarantine, Reservation } from '../../core/scheduler/placement.ts';
import type { PlacementRequest } from '../../core/scheduler/protocol.ts';
import type { SeedMove } from '../../core/seed/move.ts';
import { requireUsable } from '../../core/seed/usable.ts';
import { checkOf, seedUseOf } from '../../core/seed/use.ts';
import type { ProxmoxApi, ProxmoxClients, VmAddress } from '../../proxmox/client/index.ts';
import { removeFiles } from '../../proxmox/files.ts';
import { confirmSymptoms, findSilent } from '../../proxmox/health.ts';
import { countGpus } from '../../proxmox/hosts/gpus.ts';
import { findIsoStorage } from '../../proxmox/hosts/inventory.ts';
import { placeMachines, prepare, siteOf, type Preparation } from '../../proxmox/hosts/place.ts';
import { placeSuccessors, unstagedAmong } from '../../proxmox/hosts/successors.ts';
import { withChecksum } from '../../proxmox/images/checksum.ts';
import { downloadImage, importTemplate, makeTemplate } from '../../proxmox/images/stage.ts';
import { templateIdentity } from '../../proxmox/marks.ts';
import { requireFreeAddresses } from '../../proxmox/vm/addresses.ts';
import { changeDisk, changeSettings, setHa, writeHeld } from '../../proxmox/vm/change.ts';
import { configureVm, ejectSeed, insertSeed, moveDisk, resizeDisk } from '../../proxmox/vm/configure.ts';
import { createVm, type VmOrder } from '../../proxmox/vm/create.ts';
import { destroyVm } from '../../proxmox/vm/destroy.ts';
import { findPoolVms, findVm } from '../../proxmox/vm/find.ts';
import { checkGuest, readAddresses, readGuestReport } from '../../proxmox/vm/guest.ts';
import { awaitTasks } from '../../proxmox/vm/late-writes.ts';
import { markFoundVm, retagVm } from '../../proxmox/vm/mark.ts';
import { migrateVm, planMove } from '../../proxmox/vm/migrate.ts';
import { checkRecord, requireCurrentRecord } from '../../proxmox/vm/outdated.ts';
import { planChange, reviewVm } from '../../proxmox/vm/plan-change.ts';
import { bootVm, inspectVm, setOnBoot, shutDownVm, startVm, stopVm, wasNeverStarted } from '../../proxmox/vm/power.ts';
import { changeVolume, ownerOf, planKeeping } from '../../proxmox/volumes/change.ts';
import { rescueVolumes } from '../../proxmox/volumes/rescue.ts';
import { lookAtMachine } from '../../temporal/machines.ts';
import { readCordons } from '../../temporal/records.ts';
import type { ActivityDependencies } from '../dependencies.ts';
import { withReasons } from '../edge.ts';
import { grantAddresses } from '../hosts/addresses.ts';
import { withSeedKey } from '../kubernetes/seed.ts';
import { watchMachines } from './observe.ts';
import { canRemakeSeed, dropCopies, planSeed, remakeSeed, type SeedPlace } from './remake-seed.ts';
import { checkSeedData, readPayloads, writeSeed } from './seed.ts';
import { surveyMembers } from './survey.ts';
import { watchForLateVm } from './sweep.ts';
import { stageByUpload } from './upload-image.ts';

/** No guest has booted sooner, and asking a silent agent holds one of the host's workers. */
const FIRST_ASK_AFTER_MS = 2_000;

export type { Preparation };
export type ProxmoxActivities = ReturnType<typeof createProxmoxActivities>;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The type is derived from this table.
export function createProxmoxActivities(dependencies: ActivityDependencies) {
  const { source, secrets, temporal, clients, schedulerSettings, imageLimit } = dependencies;
  const workerStart = Date.now();
  const onCluster =
    <Args extends unknown[], Result>(work: (api: ProxmoxApi, ...args: Args) => Promise<Result>) =>
    async (connection: Connection, ...args: Args): Promise<Result> =>
      work(await clients.connect(connection), ...args);
  const onVm =
    <Args extends unknown[], Result>(work: (api: ProxmoxApi, claim: Claim, ...args: Args) => Promise<Result>) =>
    ({ connection, claim }: VmRef, ...args: Args): Promise<Result> =>
      onCluster(work)(connection, claim, ...args);
  const keyed = (desired: DesiredVm, { uuid }: Claim): DesiredVm => withSeedKey(dependencies, desired, uuid);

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
    findSuccessorPlaces: findSuccessorPlaces.bind(null, clients, dependencies),
    findVm: onCluster(findVm),
    findPoolVms: onCluster(findPoolVms),
    checkRecord: onVm(checkRecord),
    requireCurrentRecord: onCluster(requireCurrentRecord),
    surveyPool: onCluster((api, survey: PoolSurvey) => surveyMembers(api, temporal, survey)),
    findIsoStorage: onCluster(findIsoStorage),
    countGpus: onCluster(countGpus),
    downloadImage: onCluster(downloadImage),
    uploadImage: onCluster((api, image: UrlImage, place: ImagePlace) => {
      if (isLocalFile(image)) secrets.requireImageFile(image);
      return stageByUpload(api, { image, place, limit: imageLimit }, temporal);
    }),
    grantAddresses: (requests: AddressRequest[], grants: Grant[]) =>
      grantAddresses(clients, temporal, requests, grants),
    requireFreeAddresses: onCluster(requireFreeAddresses),
    identifyTemplate: (...args: Parameters<typeof templateIdentity>) => Promise.resolve(templateIdentity(...args)),
    importTemplate: onVm(importTemplate),
    makeTemplate: onVm(makeTemplate),
    writeSeed: onVm((api, claim, desired: DesiredVm, notAfter: number) =>
      writeSeed(api, dependencies, claim, desired, notAfter),
    ),
    createVm: onVm((api, claim, order: VmOrder, notAfter: number) =>
      createVm(api, claim, { ...order, blueprint: keyed(order.blueprint, claim), workerStart }, notAfter),
    ),
    bootVm: onVm((api, claim, wanted: { desired: DesiredVm; diskBytes: number }, notAfter: number) =>
      bootVm(api, claim, { ...wanted, desired: keyed(wanted.desired, claim) }, notAfter),
    ),
    configureVm: onVm((api, claim, desired: DesiredVm, notAfter: number) =>
      configureVm(api, claim, keyed(desired, claim), notAfter),
    ),
    moveDisk: onVm(moveDisk),
    resizeDisk: onVm(resizeDisk),
    startVm: onVm(startVm),
    inspectVm: onVm(inspectVm),
    wasNeverStarted: onVm(wasNeverStarted),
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
    writeHeld: onVm(writeHeld),
    changeDisk: onVm(changeDisk),
    changeVolume: onVm(changeVolume),
    planKeeping: onVm(planKeeping),
    rescueVolumes: onVm((api, claim, machine: Parameters<typeof ownerOf>[0], notAfter: number) =>
      rescueVolumes(api, claim, ownerOf(machine), notAfter),
    ),
    setHa: onVm(setHa),
    reviewVm: onVm(reviewVm),
    shutDownVm: onVm(shutDownVm),
    setOnBoot: onVm(setOnBoot),
    planMove: onVm(planMove),
    planSeed: async (move: SeedMove) =>
      planSeed(await clients.connect(move.spec.cluster.connection), dependencies, move),
    canRemakeSeed: (claim: Claim, vm: VmSpec) => canRemakeSeed(dependencies, claim, vm),
    remakeSeed: onVm((api, claim, order: { desired: DesiredVm; to: SeedPlace }, notAfter: number) =>
      remakeSeed(api, dependencies, claim, order, notAfter),
    ),
    migrateVm: onVm(migrateVm),
    insertSeed: onVm(insertSeed),

    confirmSymptoms: onCluster(async (api, pool: ObjectRef, unhealthy: UnhealthyMember[]) => {
      const members = unhealthy.map(async (member) => {
        const machine = await lookAtMachine(temporal, workflowIdOf('machine', { ...pool, name: member.name }));
        return { ...member, clusterId: machine?.vm?.clusterId };
      });
      return confirmSymptoms(api, await Promise.all(members));
    }),
    findSilent: onCluster(findSilent),
    readGuestReports: onCluster((api, vms: VmAddress[]) => Promise.all(vms.map((vm) => readGuestReport(api, vm)))),
    withChecksum,
    checkSeedData: (vm: VmSpec) => checkSeedData(secrets, vm),
    awaitTasks: onVm(awaitTasks),
    nameSite: onCluster(siteOf),
    watchForLateVm: onCluster((api, sweep: Sweep) => watchForLateVm(api, temporal, sweep)),
    stopVm: onVm(stopVm),
    destroyVm: onVm(destroyVm),
    removeFiles: onCluster(async (api, removal: FileRemoval, notAfter: number) => {
      const kept = await removeFiles(api, removal, notAfter);
      await dropCopies(dependencies, removal);
      return kept;
    }),
    watchMachines: () => watchMachines(clients, temporal, source),
  });
}

/** Fails unless the Secrets of `spec` are there and usable, and every successor has a place and its static addresses. */
async function findSuccessorPlaces(
  clients: ProxmoxClients,
  { secrets, schedulerSettings, temporal }: ActivityDependencies,
  spec: MachineSpec,
  succession: Succession,
): Promise<SuccessorPlaces> {
  requireUsable(spec.vm, await readPayloads(secrets, spec.vm));
  const api = await clients.connect(spec.cluster.connection);
  await requireFreeAddresses(api, succession.ref, spec, succession.going);

  const granted = await placeSuccessors(clients, schedulerSettings, succession, (site) => readCordons(temporal, site));
  return { site: await siteOf(api), unstaged: unstagedAmong(granted) };
}
