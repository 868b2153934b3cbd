/** A zone's position among a pool's zones, from 0. */
export interface ZoneSlot {
  index: number;
  of: number;
}

/** The first zones get the remainder. */
export const share = (total: number, { index, of }: ZoneSlot): number =>
  Math.floor(total / of) + (index < total % of ? 1 : 0);

/** A zone's part of `maxSurge` or `maxUnavailable`. A percentage is weighted by the zone's share of `total`. */
export function shareOfBudget(budget: number | string, total: number, slot: ZoneSlot): number | string {
  if (typeof budget === 'number') return share(budget, slot);
  if (total % slot.of === 0) return budget;
  // Gardener's order of operations, kept for its rounding: 30% of 3 over two zones is 41% and 21%.
  const ratio = (100 / (total / slot.of)) * share(total, slot);
  return `${Math.ceil((ratio * parseInt(budget, 10)) / 100)}%`;
}
