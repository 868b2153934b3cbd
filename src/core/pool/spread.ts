// When a pool asks whether its members could be spread better, and what it then says.
import { digestOf } from '../digest.ts';
import type { PoolRecord } from './record.ts';

/** A host may have joined the cluster, or have got room. */
const LOOK_AGAIN_MS = 10 * 60_000;

export const layoutOf = ({ members }: PoolRecord): string => digestOf(members.map(({ status }) => status.host));

export function isSpreadInDoubt(pool: PoolRecord, now: number): boolean {
  const { members, spec, spread } = pool;
  const sharesHosts = new Set(members.map(({ status }) => status.host)).size < members.length;
  if (!spec.template.scheduling.spread || !sharesHosts || members.some(({ status }) => status.operation)) return false;
  return spread?.layout !== layoutOf(pool) || now >= spread.at + LOOK_AGAIN_MS;
}

export const spreadFaultOf = (pool: PoolRecord): string | undefined =>
  pool.spread?.fault && pool.spread.layout === layoutOf(pool) ? pool.spread.fault : undefined;

export function describeSpread({ members }: PoolRecord, { from, to }: { from: string; to: string }): string {
  const countOn = (host: string): number => members.filter(({ status }) => status.host === host).length;
  return `${from} has ${countOn(from)} of its members, and ${to} has ${countOn(to) || 'none'}. \`slipway rebalance\` spreads them over the hosts that are not cordoned.`;
}
