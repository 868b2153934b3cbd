// Says whose VMs the files lead to, before any is taken over.
import { setTimeout as sleep } from 'node:timers/promises';
import { canonicalJson } from '../../core/digest.ts';
import { uuidOfProviderId, workflowIdOf } from '../../core/ids.ts';
import { someOf } from '../../core/words.ts';
import type { Manifests } from '../../integrations/manifests.ts';
import type { Problem } from '../../manifests/problems.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import type { GuestEntry } from '../../proxmox/client/replies.ts';
import { isOfPool, otherInstallationOf, seemsOthers } from '../../proxmox/installation.ts';
import { machineTag } from '../../proxmox/marks.ts';
import { configIfThere } from '../../proxmox/vm/find.ts';
import { identityOf } from '../../proxmox/vm/read-config.ts';
import { readInstallation } from '../../temporal/records.ts';
import { BRIEFLY_MS } from '../drift.ts';
import { unplaced } from '../errors.ts';
import { poolsIn } from '../manifests.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';

const NAMES_SHOWN = 5;
/** With `--adopt` the note comes before a takeover, so a busy Proxmox gets longer to answer. */
const BEFORE_TAKEOVER_MS = 30_000;

type Objects = Pick<Manifests, 'machines' | 'pools'>;

/** `settled` are the workflows that take nothing over. With no service to ask, this installation's name is unknown. */
export async function notesOnTakeovers(
  session: Session,
  manifests: Manifests,
  settled: Set<string>,
  { adopt = false, offline = false }: { adopt?: boolean; offline?: boolean },
): Promise<Problem[]> {
  const workers = manifests.workers.filter(({ ref }) => !settled.has(workflowIdOf('worker', ref)));
  const kubernetes = manifests.kubernetes.filter(({ ref }) => !settled.has(workflowIdOf('kubernetes', ref)));
  const objects: Objects = {
    machines: manifests.machines.filter(({ ref }) => !settled.has(workflowIdOf('machine', ref))),
    pools: poolsIn({ ...manifests, workers, kubernetes }).filter(({ ref }) => !settled.has(workflowIdOf('pool', ref))),
  };
  const own = offline ? undefined : await readInstallation(await session.temporal());
  const namesByOwner = new Map<string, string[]>();
  const specs = [...objects.machines.map(({ spec }) => spec), ...objects.pools.map(({ spec }) => spec.template)];
  const connections = new Map(specs.map(({ cluster: { connection } }) => [canonicalJson(connection), connection]));
  await withProxmox(session, manifests.secrets, async (clients) => {
    const reading = [...connections.values()].map(async (connection) => {
      for (const { name, owner } of await othersVms(await clients.connect(connection), objects, own))
        namesByOwner.set(owner, [...new Set([...(namesByOwner.get(owner) ?? []), name])]);
    });
    // The worker may reach Proxmox where this computer cannot, and each machine says what it has taken over.
    await Promise.race([
      Promise.allSettled(reading),
      sleep(adopt ? BEFORE_TAKEOVER_MS : BRIEFLY_MS, undefined, { ref: false }),
    ]);
  });

  const notes = [...namesByOwner].map(([owner, names]) => {
    const vms = `${names.length > 1 ? 'The VMs of' : 'The VM of'} ${someOf(names.sort(), NAMES_SHOWN)}`;
    const whose = own ? `another installation of Slipway, ${owner}; this one is ${own}` : `the installation ${owner}`;
    const effect = `--adopt takes ${names.length > 1 ? 'them' : 'it'} over, and the other installation then lets go.`;
    const premise = own ? '' : 'If that is not this one, ';
    const lacking = adopt ? '' : ' Without --adopt, nothing is built or changed.';
    return unplaced(`${vms} belong${names.length > 1 ? '' : 's'} to ${whose}. ${premise}${effect}${lacking}`);
  });
  return adopt && notes.length > 0 ? [...notes, unplaced(NOT_TAKEN_OVER)] : notes;
}

const NOT_TAKEN_OVER =
  'What only the earlier records held is not taken over: cordons, requests that were under way, and the history. ' +
  'Run `slipway cordon` again for each host that is to take no machines.';

async function othersVms(
  api: ProxmoxApi,
  { machines, pools }: Objects,
  installation: string | undefined,
): Promise<{ name: string; owner: string }[]> {
  const tags = new Set(machines.map(({ ref, spec }) => machineTag(spec.cluster.name, ref)));
  const uuids = new Set(machines.flatMap(({ spec }) => (spec.providerID ? uuidOfProviderId(spec.providerID) : [])));
  const isTagged = (guest: GuestEntry): boolean =>
    guest.tags.some((tag) => tags.has(tag)) ||
    pools.some(({ ref, spec }) => isOfPool(guest, { ref, cluster: spec.template.cluster.name, naming: spec.naming }));
  const candidates = (await api.guests()).filter(
    (guest) => guest.type === 'qemu' && (isTagged(guest) || (uuids.size > 0 && seemsOthers({ installation }, guest))),
  );
  const found = candidates.map(async (guest) => {
    const config = await configIfThere(api, { host: guest.node, vmid: guest.vmid }).catch(() => undefined);
    const owner = config && otherInstallationOf({ installation }, config);
    const isMeant = config && (isTagged(guest) || uuids.has(identityOf(config) ?? ''));
    return owner && isMeant ? [{ name: guest.name ?? `VM ${guest.vmid}`, owner }] : [];
  });
  return (await Promise.all(found)).flat();
}
