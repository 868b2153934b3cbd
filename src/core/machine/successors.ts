// The proof that VMs can be built in place of others, which comes before those are destroyed.
import type { ObjectRef } from '../ids.ts';
import type { ResolvedImage } from '../image.ts';
import type { Placement } from '../scheduler/placement.ts';
import type { MachineSpec } from './spec.ts';

export interface Succession {
  /** The machine or the pool. */
  ref: ObjectRef;
  /** The VMs to build. Their specs differ only in their zones. */
  successors: { spec: MachineSpec; count: number }[];
  /** For a pool whose names return: those that the successors get, and whose volumes they must reach. */
  names?: string[];
  /** What the image resolved to before, in case the catalogue has dropped it. */
  image?: ResolvedImage;
  /** The VMs whose room is free by then. */
  going: Pick<Placement, 'host' | 'vmid'>[];
}

export interface SuccessorPlaces {
  site: string;
  /** One for each storage that would hold the image, and does not yet. */
  unstaged: Placement[];
}
