// What a pool with `slipway/naming: ordinal` does differently: a member's number outlasts its VM.
import { addressOf } from '../addresses/on-vm.ts';
import type { Membership } from '../machine/record.ts';
import type { MachineStatus } from '../machine/status.ts';
import { replicasOf } from './member-health.ts';
import type { Member } from './member.ts';
import { ordinalName, ordinalOf } from './names.ts';
import type { PoolRecord } from './record.ts';
import { isOrdinal } from './spec.ts';

/** The names up to `replicas` that no member has, not even one that is leaving. */
export function freeNames(pool: PoolRecord): string[] {
  const taken = new Set(pool.members.map(({ name }) => name));
  const all = Array.from({ length: replicasOf(pool) }, (_, index) => ordinalName(pool.ref.name, index + 1));
  return all.filter((name) => !taken.has(name));
}

/** A scale-down takes the highest numbers. */
export const isBeyondReplicas = (pool: PoolRecord, name: string): boolean =>
  isOrdinal(pool.spec) && (ordinalOf(pool.ref.name, name) ?? 0) > replicasOf(pool);

export const indexOf = ({ ref, spec }: PoolRecord, name: string): number | undefined =>
  spec.naming === 'serial' ? undefined : ordinalOf(ref.name, name);

export function membershipOf(pool: PoolRecord, { name }: Member): Membership {
  const index = indexOf(pool, name);
  if (!index) return { pool: pool.ref.name };
  const hasCluster = pool.founded && pool.members.some(({ status }) => status.built);
  return { pool: pool.ref.name, index, founder: index === 1 && !hasCluster };
}

/** Notes what a member's successor will need. One that was not named by its number has none. */
export function noteForSuccessor(pool: PoolRecord, { name }: Member, { built, leases }: MachineStatus): void {
  const index = indexOf(pool, name);
  if (built && index === 1) pool.founded = true;
  if (index && leases) (pool.leases ??= {})[name] = leases;
}

/** Lets go of what was kept for numbers that the pool no longer has. */
export function forgetUnusedLeases(pool: PoolRecord): void {
  const present = new Set(pool.members.map(({ name }) => name));
  const isWanted = (name: string): boolean =>
    isOrdinal(pool.spec) && !!pool.spec.template.vm.addressSources && !isBeyondReplicas(pool, name);
  for (const name of Object.keys(pool.leases ?? {}))
    if (!present.has(name) && !isWanted(name)) delete pool.leases?.[name];
}

export const keptAddressesOf = ({ leases }: PoolRecord): Record<string, string[]> | undefined =>
  leases && Object.fromEntries(Object.entries(leases).map(([name, own]) => [name, own.map(addressOf)]));
