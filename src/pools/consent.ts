// Which members a rollout or a scale-down may destroy. Healing and `replace` bring their own consent.
import { isProtected } from '../model/machine-spec.ts';
import type { Member, PoolRecord } from '../model/pool-record.ts';
import { revisionOfMember } from './member-health.ts';

export type Veto = 'Protected' | 'NeedsConsent';

/** By the template, or by the earlier template that its VM still has. */
export const isProtectedMember = (pool: PoolRecord, member: Member): boolean =>
  isProtected(pool.spec.template) ||
  (!pool.legacy && pool.earlierVms?.[revisionOfMember(pool, member)]?.options.protection === true);

/** Why a member must stay. One that was never built holds nothing, and a spare was only ever meant to stand in. */
export function vetoesIn(pool: PoolRecord): (member: Member) => Veto | undefined {
  const { members, unprotect } = pool.consent ?? {};
  const listed = members && new Set(members);
  return (member) => {
    if (!member.status.built || member.spare || pool.legacy) return undefined;
    const isListed = listed?.has(member.name) ?? true;
    if (isProtectedMember(pool, member) && !member.replace?.unprotect && !(unprotect && isListed)) return 'Protected';
    return isListed || member.replace ? undefined : 'NeedsConsent';
  };
}

/** Consent is for one VM. An ordinal member's successor has its name, and must not inherit it. */
export function spendConsent({ consent }: PoolRecord, leaving: Member[]): void {
  const names = new Set(leaving.map(({ name }) => name));
  if (consent?.members && names.size > 0) consent.members = consent.members.filter((name) => !names.has(name));
}
