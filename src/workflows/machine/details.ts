// What the Temporal UI shows of a machine.
import { attemptIdOf, type ObjectRef } from '../../core/ids.ts';
import { isTakenOver } from '../../core/installation.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import { addressesOf, type MachineStatus } from '../../core/machine/status.ts';
import { escapeMarkdown, headline, paragraphs } from '../../core/markdown.ts';
import { linkTo } from '../entity/visibility.ts';

export function detailsOf(ref: ObjectRef, status: MachineStatus): string {
  const { phase, reason, message, attempt, warnings } = status;
  const facts = [vmOf(status), ...addressesOf(status)].flatMap((fact) => (fact ? escapeMarkdown(fact) : []));
  if (attempt > 0) facts.push(linkTo(attemptIdOf(ref), `attempt ${attempt}`));
  return paragraphs(
    [headline(status), ...facts].join(' · '),
    message && escapeMarkdown(message),
    ...warnings.map((warning) => `**Warning:** ${escapeMarkdown(warning)}`),
    (phase === 'Failed' || status.failedOperation || reason === 'VmStopped') &&
      escapeMarkdown(
        `To try again, send the signal \`retry\` with no data (More Actions, Send a Signal), or run \`slipway retry ${ref.name}\`.`,
      ),
  );
}

/** For a machine whose workflow has completed. */
export function farewellOf(record: MachineRecord): string {
  if (isTakenOver(record.status)) return '**Forgotten.** Another installation manages its VM.';
  if (!record.due.deletion?.forget) return '**Deleted.** The machine and its VM are gone.';
  return `**Forgotten.** ${unmanaged(record)} ${record.owner ? '' : ADOPT}`;
}

export function ifMachineEnded(record: MachineRecord): string {
  const { owner } = record;
  if (!owner) return `${unmanaged(record)} ${ADOPT}`;
  const sooner = owner.pool ? ', or at once if you send it `retry`' : '';
  return `${unmanaged(record)} ${linkTo(owner.workflowId)} takes it back at its next look${sooner}.`;
}

const ADOPT = 'To take it back, run `slipway apply -f FILE --adopt`.';

const unmanaged = ({ status }: MachineRecord): string =>
  `Nothing manages ${escapeMarkdown(vmOf(status) ?? 'this machine')}, which is left as it is.`;

const vmOf = ({ host, vmid }: MachineStatus): string | undefined => (host ? `VM ${vmid} on ${host}` : undefined);
