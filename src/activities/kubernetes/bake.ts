// The activities of a bake. The VM that is baked is an ordinary machine, so these only name it and watch it.
import { cancellationSignal } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { setTimeout as delay } from 'node:timers/promises';
import type { Connection } from '../../core/connection.ts';
import { digestOf } from '../../core/digest.ts';
import { uuidOfProviderId, workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import { kindOf, ReasonError, type Reason } from '../../core/reasons.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../proxmox/client/index.ts';
import { bakedDiskOf } from '../../proxmox/images/baked.ts';
import { readGuestReport } from '../../proxmox/vm/guest.ts';
import { newVmUuid } from '../../proxmox/vm/uuids.ts';
import { lookAtMachine } from '../../temporal/machines.ts';

const DEADLINE_MINUTES = 30;
const PAUSE_MS = 1_000;
/** A silent agent holds one of the host's workers for seconds. */
const ASK_EVERY_MS = 10_000;

/** What the bake of another home has left has another name, and is in nobody's way. */
export async function prepareBake(
  clients: ProxmoxClients,
  connection: Connection,
  template: string,
): Promise<{ name: string; uuid: string }> {
  const { installation } = await clients.connect(connection);
  return { name: `bake-${digestOf([installation, template]).slice(0, 8)}`, uuid: newVmUuid() };
}

/** Returns the finished disk, or else once there is something other to say than `known`. */
export async function awaitBake(
  clients: ProxmoxClients,
  temporal: Client,
  { connection, ref, known }: { connection: Connection; ref: ObjectRef; known?: string },
): Promise<{ volid: string } | { progress: string }> {
  const api = await clients.connect(connection);
  for (let askedAt = 0; ; await delay(PAUSE_MS, undefined, { signal: cancellationSignal() })) {
    const { status } = (await lookAtMachine(temporal, workflowIdOf('machine', ref))) ?? {};
    if (!status || status.phase === 'Deleting') throw failed('Someone has deleted its machine.');
    if (status.phase === 'Failed' || status.reason === 'HostOffline') throw failureOf(ref, status);
    let progress = status.built || status.phase === 'Pending' ? (known ?? '') : (status.message ?? '');
    const { host, vmid, providerID } = status;
    if (status.built && host && vmid && providerID) {
      const volid = await bakedDiskOf(api, {
        uuid: uuidOfProviderId(providerID),
        placement: { host, vmid },
        stage: 'seen',
      });
      if (volid) return { volid };
      if (Date.now() >= askedAt + ASK_EVERY_MS) {
        progress = (await askGuest(api, { host, vmid }, status)) ?? `VM ${vmid} is installing it.`;
        askedAt = Date.now();
      }
    }
    if (progress !== known) return { progress };
  }
}

async function askGuest(
  api: ProxmoxApi,
  vm: { host: string; vmid: number },
  { since }: MachineStatus,
): Promise<string | undefined> {
  const report = await readGuestReport(api, vm);
  if (report?.hasFailed) throw failed(`Its guest says: "${report.message}"`);
  if (Date.now() < since + DEADLINE_MINUTES * 60_000) return report?.message;
  throw failed(
    `It had not finished after ${DEADLINE_MINUTES} minutes. ` +
      (report
        ? `Its guest says: "${report.message}"`
        : "Check the gateway, the name servers and the mirror, and that no other device has the range's addresses. To be told the guest's own error, let the token ask guest agents."),
  );
}

const failed = (why: string): ReasonError =>
  new ReasonError('BakeFailed', `Kubernetes could not be installed into a template. ${why} Mend that, and retry.`);

const failureOf = ({ name }: ObjectRef, { reason, message }: MachineStatus): ReasonError =>
  new ReasonError(
    kindOf(reason ?? '') ? (reason as Reason) : 'BakeFailed',
    `The template's machine ${name} failed. ${message}`,
  );
