// The look that a pool takes before a member goes down. What the observer told it may be seconds old, or seen from a minority.
import { groupBy } from '../core/maps.ts';
import { losesVm, type Confirmation, type SeeminglyWell, type UnhealthyMember } from '../core/pool/healing.ts';
import type { Silence, Symptom } from '../core/pool/member.ts';
import { explained, ReasonError, type Explained } from '../core/reasons.ts';
import type { VmAddress } from './client/routes.ts';
import { hasReason, ignoring } from './client/errors.ts';
import type { ProxmoxApi } from './client/index.ts';
import type { VmConfig, VmStatus } from './client/replies.ts';
import { seemsOthers } from './installation.ts';
import { locate } from './vm/locate.ts';
import { disksOf, isOwnedBy } from './vm/read-config.ts';

/** Those whose symptom Proxmox confirms now. It throws if Proxmox cannot be believed. */
export async function confirmSymptoms(api: ProxmoxApi, unhealthy: UnhealthyMember[]): Promise<Confirmation> {
  const nodes = await api.nodes();
  const online = nodes.filter(({ status }) => status === 'online').map(({ node }) => node);
  // Without the right to ask, a majority of the hosts is the next best sign.
  const quorate = (await api.quorate().catch(ignoring('PermissionDenied'))) ?? online.length > nodes.length / 2;
  if (!quorate) throw new ReasonError('NoQuorum', 'Proxmox has no quorum. Bring more than half of the hosts back.');
  const guests = new Map((await api.guests()).map((guest) => [guest.vmid, guest]));
  const confirmed: UnhealthyMember[] = [];
  let whyNot: string | undefined;
  for (const member of unhealthy) {
    const { state, config = {} } = await stateOf(api, member, online);
    const isRecovered = member.symptom === 'hostOffline' && !GIVEN_UP_BY_HA.includes(guests.get(member.vmid)?.hastate);
    const hasData =
      disksOf(config).filter(({ key, volid }) => !/^(efi|tpm)/.test(key) && isOwnedBy(member.vmid, volid)).length > 1;
    if (state !== EXPECTED[member.symptom]) whyNot ??= 'Proxmox does not confirm it.';
    else if (isRecovered) whyNot = `VM ${member.vmid} is an HA resource, which Proxmox starts on another host.`;
    else if (hasData && losesVm(member))
      whyNot = `VM ${member.vmid} has a data disk. Mend the cause, or use \`slipway replace\`.`;
    else confirmed.push(member);
  }
  return { confirmed, whyNot };
}

const GIVEN_UP_BY_HA = [undefined, 'ignored', 'disabled', 'error'];

/** QEMU's states in which the guest does nothing. A migration or a backup passes through others, and holds a lock. */
const FROZEN = ['paused', 'suspended', 'io-error', 'internal-error', 'guest-panicked', 'watchdog'];

export const isFrozen = ({ qmpstatus = '', lock }: Pick<VmStatus, 'qmpstatus' | 'lock'>): boolean =>
  FROZEN.includes(qmpstatus) && !(lock && qmpstatus === 'paused');

export function frozen({ vmid, host }: VmAddress, state: string | undefined): Explained {
  const resume = `\`qm resume ${vmid}\` on ${host}`;
  const cure =
    state === 'io-error'
      ? `Its storage is full or out of reach. Mend that, and run ${resume}.`
      : ['paused', 'suspended'].includes(state ?? '')
        ? `Run ${resume}.`
        : 'Restart it with `slipway restart --force`.';
  return { reason: 'VmFrozen', message: `QEMU has frozen VM ${vmid}, in the state ${state}. ${cure}` };
}

/** By VMID, those that do not work now. The observer notices them one round at a time, and some only later. */
export async function findSilent(api: ProxmoxApi, members: SeeminglyWell[]): Promise<Record<number, Silence>> {
  const online = (await api.nodes()).filter(({ status }) => status === 'online');
  const lists = online.map(async ({ node }) => {
    const vms = await api.vmsOn(node, { full: true }).catch(ignoring('HostOffline'));
    return (vms ?? []).map((vm) => ({ ...vm, host: node }));
  });
  // In a migration, both hosts may list it.
  const byVmid = groupBy((await Promise.all(lists)).flat(), ({ vmid }) => vmid);
  async function silenceOf({ vmid, asksAgent }: SeeminglyWell): Promise<Silence | undefined> {
    const vm = byVmid.get(vmid)?.find(({ status }) => status === 'running');
    if (!vm) return byVmid.has(vmid) ? 'stopped' : 'unlisted';
    if (isFrozen(vm)) return 'frozen';
    if (!asksAgent || vm.lock) return undefined;
    const asking = api.transport.lane(`agent/${vm.host}`, 1)(() => api.guestInterfaces(vm));
    return asking.then(
      () => undefined,
      (error: unknown) => explained(error) && 'agent',
    );
  }
  const silences = await Promise.all(members.map(silenceOf));
  return Object.fromEntries(members.flatMap(({ vmid }, index) => (silences[index] ? [[vmid, silences[index]]] : [])));
}

const EXPECTED: Record<Symptom, string> = {
  ...{ stopped: 'stopped', cannotStart: 'stopped', missing: 'missing' },
  ...{ hostOffline: 'hostOffline', nodeNotReady: 'running' },
};

async function stateOf(
  api: ProxmoxApi,
  member: UnhealthyMember,
  online: string[],
): Promise<{ state: string; config?: VmConfig }> {
  const { uuid, clusterId, host, vmid } = member;
  try {
    const found = await locate(api, { uuid, clusterId, placement: { host, vmid }, stage: 'seen' });
    return found.state === 'ours'
      ? { state: (await api.status(found.vm)).status, config: found.config }
      : { state: 'missing' };
  } catch (error) {
    if (hasReason(error, 'TakenOver')) return { state: 'takenOver' };
    if (!hasReason(error, 'HostOffline')) throw error;
    // A host whose API does not answer may still run its guests. Only the cluster's own verdict counts.
    const holder = (await api.guests()).find((guest) => guest.vmid === vmid);
    if (holder && seemsOthers(api, holder)) return { state: 'takenOver' };
    return { state: holder && !online.includes(holder.node) ? 'hostOffline' : 'unknown' };
  }
}
