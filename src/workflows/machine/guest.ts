// What a running machine still does. Readiness depends on none of it, so a failure is only a warning.
import { CancellationScope, condition, isCancellation, proxyActivities } from '@temporalio/workflow';
import type { ProxmoxActivities } from '../../activities/proxmox.ts';
import { hasDynamicAddress, knownAddresses } from '../../machines/addresses.ts';
import { clearWarnings, warn } from '../../machines/status.ts';
import { desiredVmOf, removalOf, type Kept } from '../../model/attempt.ts';
import { TAG_IS_MISSING } from '../../model/machine.ts';
import { explain, failedFor } from '../failures.ts';
import { GUEST_AGENT } from '../retries.ts';
import { keepsItsTag, type MachineState, type Work } from './state.ts';
import { writeProxmox } from '../proxmox-calls.ts';

/** cloud-init copies the seed before it brings the network up. The wait is a margin on top of that. */
const EJECT_AFTER_ADDRESS_MS = 30_000;
const EJECT_AGAIN_MS = 10 * 60_000;
const RETAG_AGAIN_MS = 60_000;

export async function readAddresses(state: MachineState): Promise<void> {
  const { record } = state;
  const { spec, claim, due } = record;
  if (claim && (spec.ejectSeed || hasDynamicAddress(record))) {
    const agent = proxyActivities<ProxmoxActivities>({ ...GUEST_AGENT, summary: 'Ask the guest agent for addresses' });
    try {
      const told = await unlessOvertaken(state, 'readAddresses', () =>
        agent.readAddresses({ connection: spec.cluster.connection, claim }, spec.cluster.controlPlaneHost),
      );
      if (!told) return;
      record.status.addresses = knownAddresses(record, told);
      if (spec.ejectSeed) due.ejectAt ??= Date.now() + EJECT_AFTER_ADDRESS_MS;
    } catch (error) {
      const why = failedFor(error, 'PermissionDenied') ? explain(error).message : NO_AGENT;
      warn(record, `The guest's addresses are unknown${spec.ejectSeed ? ', so its seed stays' : ''}. ${why}`);
    }
  }
  due.addresses = false;
}

const NO_AGENT = 'Its agent did not answer within 20 minutes: install qemu-guest-agent, or give it a static address.';

/** Undefined if something more urgent came up first. */
async function unlessOvertaken<T>(state: MachineState, work: Work, run: () => Promise<T>): Promise<T | undefined> {
  const scope = new CancellationScope();
  let ended = false;
  const result = scope.run(run).finally(() => (ended = true));
  result.catch(() => undefined);
  await condition(() => ended || state.nextWork !== work || state.pending !== undefined);
  if (!ended) scope.cancel();
  return result.catch((error: unknown) => {
    if (isCancellation(error)) return undefined;
    throw error;
  });
}

/** A late eject fails on its digest, and a seed's name is the machine's own, so neither write leaves a doubt. */
export async function ejectSeed(state: MachineState): Promise<void> {
  const { spec, claim, due } = state.record;
  const { connection } = spec.cluster;
  const seeds = claim?.seeds.filter(({ volid }) => volid.includes(':iso/')) ?? [];
  due.ejectAt = undefined;
  if (!claim || seeds.length === 0) return;
  try {
    await writeProxmox('Eject the seed', (proxmox, notAfter) => proxmox.ejectSeed({ connection, claim }, notAfter));
    const kept = await writeProxmox<Kept | undefined>('Delete the seed', (proxmox, notAfter) =>
      proxmox.removeFiles(connection, removalOf(state.record, claim, { seeds, disks: [] }), notAfter),
    );
    state.claim.markRemoved({ seeds }, kept);
    clearWarnings(state.record, SEED_STAYS);
    kept?.warnings.forEach((warning) => warn(state.record, warning));
  } catch (error) {
    warn(state.record, `${SEED_STAYS} ${explain(error).message}`);
    due.ejectAt = Date.now() + EJECT_AGAIN_MS;
  }
}

const SEED_STAYS = 'The seed is not deleted yet.';

/** Without its tag, the VM could not be found again once the database is lost. */
export async function retag({ record, claim }: MachineState): Promise<void> {
  const vm = { connection: record.spec.cluster.connection, claim: claim.current };
  const desired = keepsItsTag(record) ? desiredVmOf({ ...record, leases: record.status.leases }) : null;
  try {
    await writeProxmox('Put the tag back', (proxmox, notAfter) => proxmox.retagVm(vm, desired, notAfter));
    record.due.retagAt = undefined;
    clearWarnings(record, TAG_IS_MISSING);
  } catch (error) {
    const { message } = explain(error);
    record.due.retagAt = Date.now() + RETAG_AGAIN_MS;
    clearWarnings(record, TAG_IS_MISSING);
    warn(record, `${TAG_IS_MISSING} ${message}`);
  }
}
