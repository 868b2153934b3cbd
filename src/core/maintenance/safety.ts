// Whether the cluster can do without one host for a while.
import { standingOf, whyMustStay } from '../pool/disruption.ts';
import type { PoolRecord } from '../pool/record.ts';
import { someOf } from '../words.ts';
import type { Obstacle } from './protocol.ts';

/** A host, or the QDevice. */
export interface Voter {
  name: string;
  votes: number;
  online: boolean;
}

/** A host that stands alone has no quorum to lose. */
export function whyQuorumWouldGo(host: string, voters: Voter[]): Obstacle | undefined {
  const sum = (some: Voter[]): number => some.reduce((votes, voter) => votes + voter.votes, 0);
  const needed = Math.floor(sum(voters) / 2) + 1;
  const left = sum(voters.filter(({ name, online }) => online && name !== host));
  if (voters.length <= 1 || left >= needed) return undefined;
  const away = voters.filter(({ online }) => !online).map(({ name }) => name);
  const cure =
    sum(voters.filter(({ name }) => name !== host)) >= needed
      ? `Bring ${someOf(away, 3)} back.`
      : 'Add a host, or a QDevice with `pvecm qdevice setup`.';
  return {
    reason: 'QuorumAtRisk',
    message: `Without ${host}, Proxmox would have ${left} of ${sum(voters)} votes, and it needs ${needed}. ${cure}`,
  };
}

/** Ceph's health checks, by code. */
export type CephChecks = Record<string, { muted?: boolean; summary: { message: string } }>;

/** People set these for a maintenance, and they cost no redundancy. */
const HARMLESS_FLAGS = /^((noout|norebalance|noscrub|nodeep-scrub),?)+ flag\(s\) set$/;

export function whyCephIsUnwell(checks: CephChecks): Obstacle | undefined {
  const faults = Object.entries(checks)
    .filter(([, { muted, summary }]) => !muted && !HARMLESS_FLAGS.test(summary.message))
    .map(([code, { summary }]) => `${code} (${summary.message})`);
  if (faults.length === 0) return undefined;
  const cure = 'Let it recover, or silence a warning that does not matter with `ceph health mute CODE`.';
  return { reason: 'CephUnhealthy', message: `Ceph reports ${someOf(faults, 3)}. ${cure}` };
}

/** These members are all down at once, so each must get its turn while those before it are stopped. */
export function whyPoolCannotSpare(record: PoolRecord, names: string[], now: number): Obstacle | undefined {
  const pool = structuredClone(record);
  for (const [before, member] of pool.members.filter(({ name }) => names.includes(name)).entries()) {
    const hold = whyMustStay(member, { ends: 'stopped' }, pool, standingOf(pool, now));
    if (hold) {
      const anyway = 'To go ahead anyway, run `slipway maintain` again with --disrupt.';
      const cure = member.isServer
        ? 'Add servers, or let one of them move.'
        : 'Raise its maxUnavailable, or let one of them move.';
      const cause =
        before === 0 ? hold.message : `They cannot move, and only ${before} of them may be down at a time. ${cure}`;
      const message = `Pool ${pool.ref.name} cannot spare ${someOf(names, 3)}. ${cause} ${anyway}`;
      return { reason: hold.reason, message };
    }
    Object.assign(member.status, { phase: 'Stopped', stoppedOnRequest: true, operation: undefined });
    member.down = undefined;
  }
  return undefined;
}
