// The activities of the workflow `provision`. Only the workers of applied files have them.
import { cancellationSignal } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { setTimeout as delay } from 'node:timers/promises';
import { canonicalJson } from '../../core/digest.ts';
import { lifeOf, workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import type { ProvisionFailure, ProvisionRequest, ProvisionResult } from '../../core/machine/provision.ts';
import { missingFromCatalogue, whyVmIsTaken } from '../../core/machine/spec-change.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import { stateOf, type ListedMachine } from '../../core/machine/status.ts';
import { kindOf } from '../../core/reasons.ts';
import type { ReadOptions } from '../../manifests/index.ts';
import { readProvisionRequest } from '../../manifests/provision.ts';
import { ProxmoxClients } from '../../proxmox/client/index.ts';
import { newVmUuid } from '../../proxmox/vm/uuids.ts';
import { type Wanted, findSharedAddresses } from '../../temporal/addresses.ts';
import { createdAtOf, listedMachineOf, listMachines, specOf } from '../../temporal/machines.ts';
import { describeIfThere } from '../../temporal/workflows.ts';
import { delayReporter } from '../delays.ts';
import type { ActivityDependencies } from '../dependencies.ts';
import { withReasons } from '../edge.ts';

export interface ProvisionActivities {
  /** `exists` if the machine is there already, whatever its spec. Otherwise `uuid` is for its VM. */
  readProvision: (
    request: ProvisionRequest,
  ) => Promise<(Wanted & { exists: boolean; uuid?: string }) | ProvisionFailure>;
  awaitMachine: (wanted: Wanted) => Promise<ProvisionResult | ProvisionFailure>;
}

const PAUSE_MS = { first: 100, longest: 2_000 };

const refusal = (type: string, message: string): ProvisionFailure => ({ failure: { type, message } });

export function createProvisionActivities(
  { temporal, secrets }: ActivityDependencies,
  applied: Pick<ReadOptions, 'storedSecret' | 'storedClusters'>,
): ProvisionActivities {
  const clients = new ProxmoxClients(secrets);
  return withReasons({
    async readProvision(request) {
      const { machine, faults } = readProvisionRequest(request, applied);
      if (!machine) return refusal('InvalidSpec', faults.join('\n'));
      const { ref, spec } = machine;
      if ((await look(temporal, ref))?.life === 'running') return { ref, spec, exists: true };
      const others = await listMachines(temporal);
      const namesake = others.find(
        (other) =>
          other.ref.source !== ref.source && other.ref.namespace === ref.namespace && other.ref.name === ref.name,
      );
      if (namesake)
        return refusal(
          'AlreadyExists',
          `${ref.name} comes from the Kubernetes cluster "${namesake.ref.source}". Take another name.`,
        );
      const shared = await findSharedAddresses(temporal, [machine], async (connection) =>
        (await clients.connect(connection)).clusterId().catch(() => undefined),
      );
      const image = missingFromCatalogue(spec);
      const taken = whyVmIsTaken(
        spec,
        others.map((other) => ({ ...other.ref, providerID: other.status.providerID })),
      );
      const problems = [
        ...(taken ? [`spec.providerID: ${taken}`] : []),
        ...(image ? [`spec.image: ${image}`] : []),
        ...shared.map((one) => `${one.field}: ${one.message}`),
      ];
      return problems.length > 0
        ? refusal('InvalidSpec', problems.join('\n'))
        : { ref, spec, exists: false, uuid: newVmUuid() };
    },
    awaitMachine: (wanted) => awaitMachine(temporal, wanted),
  } satisfies ProvisionActivities);
}

async function awaitMachine(temporal: Client, { ref, spec }: Wanted): Promise<ProvisionResult | ProvisionFailure> {
  const id = workflowIdOf('machine', ref);
  const report = delayReporter(temporal);
  for (let pause = PAUSE_MS.first, checked = false; ; pause = Math.min(1.2 * pause, PAUSE_MS.longest)) {
    const { life, machine, item } = (await look(temporal, ref)) ?? {};
    if (life !== 'running' || !machine || !item) {
      return refusal('AttemptInterrupted', `The workflow ${id} was deleted or ended before the machine ran.`);
    }
    if (machine.status.phase === 'Deleting') {
      return refusal(
        checked ? 'AttemptInterrupted' : 'AlreadyExists',
        `${ref.name} is being deleted. Start it again once it is gone.`,
      );
    }
    if (!checked && essenceOf(await specOf(temporal, machine)) !== essenceOf(spec)) {
      return refusal(
        'AlreadyExists',
        `${ref.name} exists with another spec, and \`provision\` changes no machine. Take another name, or delete that one.`,
      );
    }
    checked = true;
    const state = stateOf(machine.status, 'running');
    if (state === 'done') return item;
    if (state === 'failed') {
      return refusal(
        item.reason ?? item.phase,
        `${item.message} The machine stays: send the signal \`retry\` or \`delete\` to ${id}.`,
      );
    }
    const { phase, reason, message } = machine.status;
    await report(reason && message && kindOf(reason) !== 'progress' ? { phase, reason, message } : undefined);
    await delay(pause, undefined, { signal: cancellationSignal() });
  }
}

/** What a request decides. The rest comes from the cluster, and may have changed since. */
const essenceOf = ({ cluster, vm, providerID, scheduling: { node, vmID, storage, hosts } }: MachineSpec): string =>
  canonicalJson([cluster.name, vm, providerID, node, vmID, storage, hosts]);

async function look(
  temporal: Client,
  ref: ObjectRef,
): Promise<{ life: string; machine?: ListedMachine; item?: ProvisionResult } | undefined> {
  const info = await describeIfThere(temporal, workflowIdOf('machine', ref));
  if (!info) return undefined;
  const { workflowId, runId } = info;
  const machine = listedMachineOf(info);
  const run = { workflowId, runId, createdAt: createdAtOf(info) };
  return {
    life: lifeOf(info.status.name),
    machine,
    item: machine && { kind: 'machine', ...ref, ...machine.status, ...run },
  };
}
