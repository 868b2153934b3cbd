// The traces of work that a restored record has forgotten: a VM that Slipway built, or a destroy by its own token.
import { groupBy } from '../../core/maps.ts';
import { nameVms } from '../../core/machine/claim.ts';
import { recordOutdated, type RecordedVm } from '../../core/machine/outdated.ts';
import type { PoolSurvey, SurveyedMember } from '../../core/pool/outdated.ts';
import { isMemberName, parseMemberName } from '../../core/pool/names.ts';
import type { Findings } from '../../core/pool/record.ts';
import { ignoring } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { GuestEntry, VmConfig } from '../client/replies.ts';
import { otherInstallationOf, seemsOthers } from '../installation.ts';
import { machineTag, readUnfinishedMark } from '../marks.ts';
import { configIfThere } from './find.ts';
import { locate, type Whereabouts } from './locate.ts';
import { identityOf, seedTagOf } from './read-config.ts';

/** A clone that someone has made has the tag too, but not a seed with its own UUID. */
const wasBuiltFor = (api: ProxmoxApi, tag: string, config: VmConfig): boolean =>
  (readUnfinishedMark(config.description)?.tag ?? seedTagOf(config)) === tag && !otherInstallationOf(api, config);

const configOf = (api: ProxmoxApi, { node: host, vmid }: GuestEntry): Promise<VmConfig | undefined> =>
  configIfThere(api, { host, vmid });

/** Call it for a VM that is gone. It throws if Slipway itself has replaced or destroyed it. */
export async function requireCurrentRecord(api: ProxmoxApi, recorded: RecordedVm): Promise<void> {
  const { ref, cluster, uuid, vmid, since, nextUuid } = recorded;
  const tag = machineTag(cluster, ref);
  for (const guest of await api.freshGuests()) {
    if (guest.type !== 'qemu' || !guest.tags.includes(tag)) continue;
    const config = await configOf(api, guest);
    if (!config || !wasBuiltFor(api, tag, config)) continue;
    const identity = identityOf(config);
    // A restored backup of the VM is a matter for `retry`.
    if (identity === uuid || identity === nextUuid) return;
    const successor = nameVms([{ host: guest.node, vmid: guest.vmid }]);
    throw recordOutdated(`Its VM was replaced by ${successor}, with the UUID ${identity}.`);
  }
  if (since !== undefined && (await wasDestroyedByUs(api, vmid, since)))
    throw recordOutdated(`VM ${vmid} was destroyed with Slipway's own token.`);
}

/** The same for a VM that may still be there. */
export async function checkRecord(api: ProxmoxApi, claim: Whereabouts, recorded: RecordedVm): Promise<void> {
  if ((await locate(api, claim)).state !== 'ours') await requireCurrentRecord(api, recorded);
}

async function wasDestroyedByUs(api: ProxmoxApi, vmid: number, since: number): Promise<boolean> {
  for (const host of await api.onlineHosts()) {
    const tasks = await api.tasks.history(host, { vmid, typefilter: 'qmdestroy' }).catch(ignoring('HostOffline'));
    if (tasks?.some((task) => api.tasks.isOurs(task) && task.startTime * 1000 > since)) return true;
  }
  return false;
}

/** `uuid` is set for a VM that stands in a member's place. */
interface Differences extends Findings {
  newer: (Findings['newer'][number] & { uuid?: string })[];
}

/** Compares a pool's members with its VMs. What cannot be read, as on an offline host, is taken to be as recorded. */
export async function surveyPool(api: ProxmoxApi, survey: PoolSurvey): Promise<Differences> {
  const { ref, cluster, naming, lastNumber, members, readsUuids } = survey;
  const tagOf = (name: string): string => machineTag(cluster, { ...ref, name });
  const guests = (await api.freshGuests()).filter(({ type }) => type === 'qemu');
  const byTag = groupBy(
    guests.flatMap((guest) => guest.tags.map((tag) => ({ tag, guest }))),
    ({ tag }) => tag,
  );
  const vmsOf = (name: string): GuestEntry[] => (byTag.get(tagOf(name)) ?? []).map(({ guest }) => guest);
  const findings: Differences = { newer: [], gone: [] };

  async function compare({ name, uuid, vmid, since }: SurveyedMember): Promise<void> {
    const vms = vmsOf(name);
    if (!readsUuids && vms.some((vm) => vm.vmid === vmid)) return;
    const configs = await Promise.all(vms.map((vm) => configOf(api, vm)));
    if (configs.some((config) => config && identityOf(config) === uuid)) return;
    const at = configs.findIndex((config) => config && wasBuiltFor(api, tagOf(name), config));
    const [successor, config] = [vms[at], configs[at]];
    if (successor && config) findings.newer.push({ name, host: successor.node, uuid: identityOf(config) });
    if (successor || (vmid && since && (await isDestroyed(vmid, uuid, since)))) findings.gone.push(name);
  }

  /** Its VM may only have lost its tag. */
  async function isDestroyed(vmid: number, uuid: string | undefined, since: number): Promise<boolean> {
    const holder = guests.find((guest) => guest.vmid === vmid);
    const config = holder && (await configOf(api, holder));
    return (!config || identityOf(config) !== uuid) && wasDestroyedByUs(api, vmid, since);
  }

  const compared = members.filter(({ isOpen }) => !isOpen);
  await Promise.all(compared.map((member) => compare(member).catch(ignoring('HostOffline'))));

  // An earlier member's VM may be a backup that someone has restored. Its number tells, or else that it does not run.
  const known = new Set(members.map(({ name }) => name));
  for (const guest of guests) {
    const { name = '', node: host, status } = guest;
    if (known.has(name) || !isMemberName(ref.name, name, naming) || !guest.tags.includes(tagOf(name))) continue;
    const { revision, number = 0 } = parseMemberName(ref.name, name) ?? {};
    const isNewer = revision || naming === 'serial' ? number > lastNumber : status !== 'stopped';
    if (isNewer && !seemsOthers(api, guest)) findings.newer.push({ name, host });
  }
  return findings;
}
