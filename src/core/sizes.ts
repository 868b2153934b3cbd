export const MiB = 1024 ** 2;
export const GiB = 1024 ** 3;

const UNITS = ['', 'K', 'M', 'G', 'T'];

/** Reads Proxmox's sizes: `50G`, `1.5T`, `+10G` (grow by), or bytes with no unit. */
export function parseSize(text: string): { bytes: number; grow: boolean } | undefined {
  const match = /^(\+?)(\d+(?:\.\d+)?)([KMGT]?)$/.exec(text);
  if (!match) return undefined;
  const [, plus, amount, unit = ''] = match;
  const bytes = Math.ceil(Number(amount) * 1024 ** UNITS.indexOf(unit));
  return Number.isSafeInteger(bytes) ? { bytes, grow: plus === '+' } : undefined;
}

/** LVM allocates 4 MiB at a time, and ZFS 1 MiB. Every storage gives a disk of this size exactly. */
export const wholeExtents = (bytes: number): number => Math.ceil(bytes / (4 * MiB)) * 4 * MiB;

/** Writes a size in the largest unit that divides it exactly, as Proxmox does. */
export function formatSize(bytes: number): string {
  const power = UNITS.findLastIndex((_, index) => index === 0 || (bytes > 0 && bytes % 1024 ** index === 0));
  return `${bytes / 1024 ** power}${UNITS[power]}`;
}
