// `image.cache: template`: an image is imported once per storage, and machines are linked clones of that.
import { workflowInfo } from '@temporalio/workflow';
import { z } from 'zod';
import { connectionSchema } from '../../core/connection.ts';
import { digestOf } from '../../core/digest.ts';
import { objectRefSchema } from '../../core/ids.ts';
import { urlImageSchema, type UrlImage } from '../../core/image.ts';
import { recipeOf, type Recipe } from '../../core/kubernetes/node.ts';
import { machineSpecSchema } from '../../core/machine/spec.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import { REASONS } from '../../core/reasons.ts';
import { placementSchema, storageIdOf, type CloneSource } from '../../core/scheduler/placement.ts';
import type { PlacementRequest, Site } from '../../core/scheduler/protocol.ts';
import { nothing, text } from '../../core/schema.ts';
import { question } from '../../core/signals.ts';
import { createContext, vmOf, type Attempt, type StepContext } from '../attempt/context.ts';
import { sendingCreate } from '../attempt/create-vm.ts';
import { findClaimedVm } from '../attempt/find-vm.ts';
import type { StepOptions } from '../attempt/step-runner.ts';
import { checkStart, unlessShared } from '../entity/run.ts';
import { failedFor } from '../failures.ts';
import { PlacementClient } from '../hosts/placement-client.ts';
import { serve, type Inbox } from '../shared-requests.ts';
import { withBakedDisk } from './bake.ts';
import { fileOf, passOn, requestImage, sharedIdOf, showingTransfer } from './stage.ts';

/** Soon, because those who wait can say why only once they are told. They then ask again. */
const GIVE_UP_SOON: StepOptions = { deadlineMs: 20_000, giveUpOn: REASONS.waiting };

/** `placement` is where the machine that asks is placed. */
const templateRequest = z.strictObject({
  source: text,
  site: text,
  connection: connectionSchema,
  image: urlImageSchema,
  placement: placementSchema,
  /** For a template with Kubernetes installed: a node that needs it. */
  node: z.strictObject({ ref: objectRefSchema, spec: machineSpecSchema }).optional(),
});
type TemplateRequest = z.infer<typeof templateRequest>;

/** One per image and storage. */
export function buildTemplate(input?: unknown): Promise<void> {
  checkStart(input, nothing, () => unlessShared('template'));
  let shared: StepContext | undefined;
  return serve(question(templateRequest), async (request, askers): Promise<CloneSource> => {
    shared ??= createContext(request.connection, { ...OPENING, warnings: [] }, { defaults: GIVE_UP_SOON });
    const context = { ...shared, connection: request.connection };
    await findOrImport(context, request, (progress) => passOn(progress, askers()));
    const vm = vmOf(context);
    const { host, vmid, storage } = vm.claim.placement;
    await context.steps.write(`Make VM ${vmid} a template`, (proxmox, notAfter) => proxmox.makeTemplate(vm, notAfter));
    return { host, vmid, storage, shared: request.placement.shared };
  });
}

const OPENING = { machineUuid: '', phase: 'Provisioning', reason: 'StagingImage', message: 'Looking for it.' } as const;

async function findOrImport(
  context: StepContext,
  request: TemplateRequest,
  say: (progress: string) => void,
): Promise<void> {
  const { claim, steps } = context;
  const { image, node } = request;
  const kubeadm = node?.spec.vm.kubeadm;
  const avoidVmids: number[] = [];
  while (!(await findClaimedVm(context))) {
    const wanted = await placementRequestOf(context, request, avoidVmids);
    const client = new PlacementClient(context, request, wanted);
    try {
      const [found] = await client.reserve();
      if (found) return claim.takeOver(found, { adopted: false });
      const holds = kubeadm && `Kubernetes ${kubeadm.version} on ${fileOf(image)}`;
      const importFrom = async (volid: string): Promise<void> => {
        await client.waitForBuildSlot();
        await sendingCreate(claim, () =>
          steps.write(`Import ${holds ?? fileOf(image)} as VM ${claim.placement.vmid}`, (proxmox, notAfter) =>
            proxmox.importTemplate(vmOf(context), { ...wanted.identity, volid, holds }, notAfter),
          ),
        );
      };
      if (!node || !kubeadm) return await importFrom(await requestImage(context, request, image));
      return await withBakedDisk(
        { node, kubeadm, image, placement: claim.placement, tag: wanted.identity.tag },
        say,
        importFrom,
      );
    } catch (error) {
      if (!failedFor(error, 'VmidTaken')) throw error;
      avoidVmids.push(claim.placement.vmid);
    } finally {
      await client.end();
    }
  }
}

/** It needs only a VMID from the scheduler: it never runs, and the machine that asks has reserved room on the storage. */
async function placementRequestOf(
  { steps }: StepContext,
  { image, placement, connection, node }: TemplateRequest,
  avoidVmids: number[],
): Promise<PlacementRequest> {
  return {
    machine: workflowInfo().workflowId,
    connection,
    identity: await steps.readLocally('Name the template', (proxmox) =>
      proxmox.identifyTemplate(image, storageIdOf(placement), recipeFor(node)),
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

const recipeFor = (node: TemplateRequest['node']): Recipe | undefined =>
  node?.spec.vm.kubeadm && recipeOf(node.spec.vm.kubeadm);

/** Returns the template of this image on the claimed storage. */
export function requestTemplate(
  attempt: Attempt,
  site: Site,
  image: UrlImage,
  options: StepOptions,
): Promise<CloneSource> {
  const {
    claim,
    connection,
    steps,
    inbox,
    input: { ref, spec },
  } = attempt;
  const request = { ...site, connection, image, placement: claim.placement, node: spec.vm.kubeadm && { ref, spec } };
  return showingTransfer(
    attempt,
    steps.retrying(() => askForTemplate(inbox, request), options),
  );
}

/** One try of the same, for any place. */
export function askForTemplate(inbox: Inbox, request: TemplateRequest): Promise<CloneSource> {
  const { image, placement, node } = request;
  const recipe = recipeFor(node);
  const id =
    sharedIdOf('template', request, storageIdOf(placement), image) +
    (recipe ? `-${recipe.version}-${digestOf(recipe).slice(0, 8)}` : '');
  const summary = escapeMarkdown(
    `Keeps a template of ${recipe ? `Kubernetes ${recipe.version}` : fileOf(image)} on ${placement.storage}`,
  );
  return inbox.call<CloneSource>({ type: 'buildTemplate', id, summary }, request);
}
