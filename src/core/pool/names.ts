import { digestOf } from '../digest.ts';
import type { PoolSpec } from './spec.ts';

const REVISION_LENGTH = 6;
const SUFFIX = new RegExp(`^(?:-([0-9a-f]{${REVISION_LENGTH}}))?-([1-9]\\d{0,8})$`);

/** Changes with whatever a built member cannot take on. Names hold it, so it may never change between releases. */
export function revisionOf({ template: { vm, scheduling }, revision, naming }: PoolSpec): string {
  const { node, storage, hosts } = scheduling;
  return digestOf({ vm, node, storage, hosts, revision, naming }).slice(-REVISION_LENGTH);
}

export const memberName = (pool: string, revision: string, number: number): string => `${pool}-${revision}-${number}`;

export const ordinalName = (pool: string, number: number): string => `${pool}-${number}`;

/** Undefined unless a member of this pool could have the name. An ordinal one tells no revision. */
export function parseMemberName(pool: string, name: string): { revision?: string; number: number } | undefined {
  const [, revision, number] = (name.startsWith(pool) && SUFFIX.exec(name.slice(pool.length))) || [];
  return number ? { revision, number: Number(number) } : undefined;
}

export function ordinalOf(pool: string, name: string): number | undefined {
  const parsed = parseMemberName(pool, name);
  return parsed?.revision ? undefined : parsed?.number;
}

/** For a name that nothing else ties to the pool. Beside a pool `web` without ordinals, `web-1` is anyone's. */
export const isMemberName = (pool: string, name: string, naming: PoolSpec['naming']): boolean =>
  parseMemberName(pool, name) !== undefined && (!!naming || ordinalOf(pool, name) === undefined);
