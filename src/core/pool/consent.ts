// Which members a rollout or a scale-down may destroy. Healing, autoscaling and `replace` bring their own consent.
import { isProtected } from '../machine/spec.ts';
import { revisionOfMember } from './member-health.ts';
import type { Member, Overrides } from './member.ts';
import type { PoolRecord } from './record.ts';
import type { Consent } from './spec.ts';

export type Veto = 'Protected' | 'NeedsConsent';

/** By the template, or by the earlier template that its VM still has. */
export function isProtectedMember(pool: PoolRecord, member: Member): boolean {
  const { operation, failedOperation } = member.status;
  // A member reports its new revision before its VM has changed.
  const earlier = [operation, failedOperation].includes('change') ? member.before?.revision : undefined;
  const protects = (revision = ''): boolean => pool.earlierVms[revision]?.options.protection === true;
  return isProtected(pool.spec.template) || protects(revisionOfMember(pool, member)) || protects(earlier);
}

/** Why a member must stay. One that was never built holds nothing, and a spare was only ever meant to stand in. */
export function vetoesIn(pool: PoolRecord): (member: Member) => Veto | undefined {
  const { members, unprotect } = pool.consent ?? {};
  const listed = members && new Set(members);
  return (member) => {
    const { state } = member;
    if (!member.status.built || state.is === 'spare') return undefined;
    const asked = state.is === 'toReplace' ? state : undefined;
    const isListed = listed?.has(member.name) ?? true;
    if (isProtectedMember(pool, member) && !asked?.unprotect && !(unprotect && isListed)) return 'Protected';
    // The autoscaler may add a member after the question, and that must not halt the rollout.
    return isListed || asked || pool.spec.autoscaling ? undefined : 'NeedsConsent';
  };
}

export const holdersOfLocalData = ({ members }: PoolRecord): string[] =>
  members.flatMap(({ name, volumes }) => (volumes ? name : []));

/** A pool may learn of a volume only after the question, and nobody has then agreed to lose that one. */
export const losesLocalData = (consent: Consent | undefined, name: string): boolean =>
  !!consent?.deleteLocalData && (consent.withLocalData?.includes(name) ?? true);

/** What the requests that take a member away allow. */
export function overridesFor({ consent }: PoolRecord, { name, state }: Member): Overrides {
  const asked = state.is === 'toReplace' ? state : undefined;
  const isCovered = losesLocalData(consent, name) && (consent?.members?.includes(name) ?? !asked);
  return { unprotect: consent?.unprotect, deleteLocalData: asked?.deleteLocalData || isCovered || undefined };
}

/** A VM that was protected by hand has stopped its deletion. With `unprotect`, the deletion is asked for again. */
export function acceptConsent(pool: PoolRecord, consent: Consent | undefined): void {
  pool.consent = consent;
  for (const { name, state } of pool.members)
    if (
      state.is === 'leaving' &&
      !state.isHealed &&
      !state.isUnneeded &&
      !state.isAsked &&
      losesLocalData(consent, name)
    )
      state.deleteLocalData = true;
  for (const { state, status } of consent?.unprotect ? pool.members : [])
    if (state.is === 'leaving' && state.step === 'deleteVm' && status.reason === 'Protected')
      Object.assign(state, { step: 'drain', unprotect: true });
}

/** Consent is for one VM. An ordinal member's successor has its name, and must not inherit it. */
export function spendConsent({ consent }: PoolRecord, leaving: Member[]): void {
  const names = new Set(leaving.map(({ name }) => name));
  if (consent?.members && names.size > 0) consent.members = consent.members.filter((name) => !names.has(name));
}
