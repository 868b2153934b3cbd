import type { Explained } from '../../core/reasons.ts';
import { seedMoveSchema, type SeedMove } from '../../core/seed/move.ts';
import { checkStart, unlessShared } from '../entity/run.ts';
import { explain } from '../failures.ts';
import { readProxmoxLocally } from '../proxmox-calls.ts';

/** Tells a drain's plan why a VM must stay with its seed, if it must. Only a worker of its source can read its Secrets. */
export function checkSeed(move: SeedMove): Promise<Explained | undefined> {
  checkStart(move, seedMoveSchema, () => unlessShared('seed-check'));
  return readProxmoxLocally('See what becomes of the seed', (proxmox) => proxmox.planSeed(move)).then(
    () => undefined,
    explain,
  );
}
