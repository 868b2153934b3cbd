import { digestOf } from '../model/digest.ts';
import type { PoolSpec } from '../model/pool.ts';

const REVISION_LENGTH = 6;
const SUFFIX = new RegExp(`^-([0-9a-f]{${REVISION_LENGTH}})-([1-9]\\d{0,8})$`);

/** Changes with whatever a built member cannot take on. Names hold it, so it may never change between releases. */
export function revisionOf({ template: { vm, scheduling }, revision }: PoolSpec): string {
  const { node, storage, hosts } = scheduling;
  return digestOf({ vm, node, storage, hosts, revision }).slice(-REVISION_LENGTH);
}

export const memberName = (pool: string, revision: string, number: number): string => `${pool}-${revision}-${number}`;

/** Undefined unless it is a name that this pool gives. */
export function parseMemberName(pool: string, name: string): { revision: string; number: number } | undefined {
  const [, revision, number] = (name.startsWith(pool) && SUFFIX.exec(name.slice(pool.length))) || [];
  return revision ? { revision, number: Number(number) } : undefined;
}
