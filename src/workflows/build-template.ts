// `image.cache: template`: an image is imported once per storage, and machines are linked clones of that.
import { workflowInfo } from '@temporalio/workflow';
import type { Connection } from '../model/connection.ts';
import type { UrlImage } from '../model/image.ts';
import type { Want } from '../model/ledger.ts';
import { vmMayExist } from '../model/machine.ts';
import { REASONS } from '../model/reasons.ts';
import { storageIdOf, type CloneSource, type Placement } from '../model/scheduling.ts';
import { failedFor } from './failures.ts';
import { Booking } from './placement/client.ts';
import { claimVm, findClaimedVm } from './attempt/find-vm.ts';
import { schedule, sendCreate } from './provision/place.ts';
import { Steps } from './attempt/step-runner.ts';
import { serve } from './requests.ts';
import { fileOf, orderImage, sharedIdOf, type Site } from './stage-image.ts';
import { escapeMarkdown } from './visibility.ts';

/** Short, because those who wait can say why only once they are told. They then ask again. */
const DEADLINE_MS = 20_000;

interface TemplateRequest extends Site {
  connection: Connection;
  image: UrlImage;
  /** Where the machine that asks is placed. */
  placement: Placement;
}

/** One per image and storage. */
export function buildTemplate(): Promise<void> {
  let steps: Steps | undefined;
  return serve(async (request: TemplateRequest): Promise<CloneSource> => {
    steps ??= new Steps(request.connection, { ...OPENING, warnings: [] });
    Object.assign(steps, { connection: request.connection, deadline: DEADLINE_MS, impatientWith: REASONS.waiting });
    await findOrImport(steps, request);
    const { target } = steps;
    const { host, vmid, storage } = target.claim.placement;
    await steps.write(`Make VM ${vmid} a template`, (proxmox, notAfter) => proxmox.makeTemplate(target, notAfter));
    return { host, vmid, storage, shared: request.placement.shared };
  });
}

const OPENING = { machineUuid: '', phase: 'Provisioning', reason: 'StagingImage', message: 'Looking for it.' } as const;

async function findOrImport(steps: Steps, request: TemplateRequest): Promise<void> {
  const avoidVmids: number[] = [];
  while (!(await findClaimedVm(steps))) {
    const want = await wantOf(steps, request, avoidVmids);
    const booking = new Booking(steps.inbox, { ...request, machine: want.machine });
    try {
      const [found] = await schedule(steps, booking, want);
      if (found) claimVm(steps, found, { adopted: false });
      else await importDisk(steps, booking, request, want);
      return;
    } catch (error) {
      if (!failedFor(error, 'VmidTaken')) throw error;
      avoidVmids.push(steps.claim.placement.vmid);
    } finally {
      await booking.end({ vmMayExist: vmMayExist(steps.progress.claim) });
    }
  }
}

async function importDisk(steps: Steps, booking: Booking, request: TemplateRequest, { identity }: Want): Promise<void> {
  const volid = await orderImage(steps, request, request.image);
  await sendCreate(steps, booking, () =>
    steps.write(`Import ${fileOf(request.image)} as VM ${steps.claim.placement.vmid}`, (proxmox, notAfter) =>
      proxmox.importTemplate(steps.target, { ...identity, volid }, notAfter),
    ),
  );
}

/** It needs only a VMID from the scheduler: it never runs, and the machine that asks has reserved room on the storage. */
async function wantOf(
  steps: Steps,
  { image, placement, connection }: TemplateRequest,
  avoidVmids: number[],
): Promise<Want> {
  return {
    machine: workflowInfo().workflowId,
    connection,
    identity: await steps.glance('Name the template', (proxmox) =>
      proxmox.identifyTemplate(image, storageIdOf(placement)),
    ),
    demand: { cpus: 0, memoryBytes: 0, diskBytes: 0, otherDisks: [], bridges: [], pciMappings: [] },
    rules: {
      node: placement.host,
      storage: placement.storage,
      settings: { nodeName: true, cpuOvercommit: false, memoryOvercommit: false },
    },
    fileStorage: { import: placement.importStorage?.name, iso: placement.isoStorage },
    avoidVmids,
  };
}

/** Returns the template of this image on the claimed storage. */
export function orderTemplate(steps: Steps, site: Site, image: UrlImage): Promise<CloneSource> {
  const { placement } = steps.claim;
  const id = sharedIdOf('template', site, storageIdOf(placement), image);
  const summary = escapeMarkdown(`Keeps a template of ${fileOf(image)} on ${placement.storage}`);
  const request: TemplateRequest = { ...site, connection: steps.connection, image, placement };
  return steps.persist(() => steps.inbox.order<CloneSource>({ type: 'buildTemplate', id, summary }, request));
}
