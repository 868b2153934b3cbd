// The step before any VM is destroyed to be replaced.
import type { Succession, SuccessorPlaces } from '../../core/machine/successors.ts';
import { resolveImage } from '../images/resolve.ts';
import { askForImage } from '../images/stage.ts';
import { readProxmox } from '../proxmox-calls.ts';
import type { Inbox } from '../shared-requests.ts';

/** Fails unless a host has room for each successor, and its image is staged there. */
export async function proveSuccessors(succession: Succession, inbox: Inbox): Promise<void> {
  const { spec } = succession.successors[0] ?? {};
  if (!spec) return;
  const image = resolveImage(spec, succession.image);
  const findPlaces = (): Promise<SuccessorPlaces> =>
    readProxmox('Look for room for a successor', (proxmox) => proxmox.findSuccessorPlaces(spec, succession));

  const { site, unstaged } = await findPlaces();
  // A node is cloned from a template, which its cluster has baked before the pool heard of the change.
  if (!('url' in image) || unstaged.length === 0 || spec.vm.kubeadm) return;
  const where = { source: succession.ref.source, site };
  await Promise.all(unstaged.map((placement) => askForImage(inbox, spec.cluster.connection, where, image, placement)));
  // A download can take long, and takes room itself.
  await findPlaces();
}
