// The front door, for the Temporal UI, the `temporal` program and any SDK.
import { ApplicationFailure, deprecatePatch, proxyActivities, uuid4, workflowInfo } from '@temporalio/workflow';
import type { ProvisionActivities } from '../../activities/machine/provision.ts';
import { FILE_SOURCE, taskQueueOf, workflowIdOf } from '../../core/ids.ts';
import {
  provisionRequestSchema,
  type ProvisionFailure,
  type ProvisionRequest,
  type ProvisionResult,
} from '../../core/machine/provision.ts';
import { startOfMachine } from '../../core/machine/record.ts';
import { faultsIn } from '../../core/schema.ts';
import { startEntity } from '../entity/children.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { showWaitFor } from '../entity/waits.ts';
import { explain, failure } from '../failures.ts';
import { LASTING, PROVISION_READ } from '../retries.ts';

const { readProvision } = proxyActivities<ProvisionActivities>({ ...PROVISION_READ, summary: 'Check the request' });
const { awaitMachine } = proxyActivities<ProvisionActivities>({ ...LASTING, summary: 'Wait until it runs' });

const EXAMPLE = '{"name": "web-1", "spec": {"image": {"url": "https://…"}, "hardware": {"memory": 2048}}}';

/** Starts one machine, unless it exists, and completes once that runs. The machine outlives it, however it ends. */
export async function provision(request: ProvisionRequest): Promise<ProvisionResult> {
  // A program waits on this very run, so an upgrade cannot replace it, and the steps below must replay its history.
  deprecatePatch('release-0.2.0');
  check(request);
  const read = await readProvision(request).catch((error: unknown) => Promise.reject(failure(explain(error))));
  // An earlier release's read has no UUID.
  const { ref, spec, exists, uuid = uuid4() } = orFail(read);
  const machineId = workflowIdOf('machine', ref);
  refuseOtherSignals(`To retry or delete the machine, signal ${machineId}.`);
  showWaitFor('machine', ref);
  if (!exists) await startEntity(startOfMachine({ ref, uuid, spec }, Date.now()));
  return orFail(await awaitMachine({ ref, spec }));
}

function check(request: unknown): void {
  const queue = taskQueueOf(FILE_SOURCE);
  const faults =
    workflowInfo().taskQueue === queue ? faultsIn(provisionRequestSchema, request ?? {}) : `Use the queue ${queue}.`;
  if (faults) throw failure({ reason: 'InvalidSpec', message: `${faults} An input looks like this: ${EXAMPLE}` });
}

function orFail<Result extends object>(result: Result | ProvisionFailure): Result {
  if (!('failure' in result)) return result;
  throw Object.assign(ApplicationFailure.nonRetryable(result.failure.message, result.failure.type), { stack: '' });
}
