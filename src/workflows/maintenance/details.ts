// What the Temporal UI shows of a maintenance.
import { cancelCommandOf, hostsLeft, retryCommandOf, type MaintenanceStatus } from '../../core/maintenance/protocol.ts';
import { bullets, escapeMarkdown, excerpt, headline, named, paragraphs, progressBar } from '../../core/markdown.ts';
import { IF_TERMINATED } from '../entity/visibility.ts';
import { describeMoves } from '../hosts/details.ts';
import type { Outcomes } from '../hosts/moves.ts';
import { listWarnings } from '../pool/details.ts';

export function detailsOf(status: MaintenanceStatus, moves: Outcomes | undefined): string {
  const { phase, message, hosts, done, displaced, warnings = [] } = status;
  const isOver = phase === 'Done' || phase === 'Cancelled';
  const [current, ...queued] = hostsLeft(status);
  const turns = isOver
    ? [named('Not maintained', hostsLeft(status))]
    : [named('Done', done), named('Now', current ? [current] : []), named('Next', queued)];
  return paragraphs(
    `${headline(status)} · ${progressBar(done.length, hosts.length)} ${done.length} of ${hosts.length} hosts done`,
    turns.filter(Boolean).join(' · '),
    escapeMarkdown(message),
    (phase === 'Halted' || phase === 'Waiting') &&
      escapeMarkdown(`To go on, send the signal \`retry\` with no data, or run \`${retryCommandOf(status)}\`.`),
    moves && !isOver && describeMoves(moves),
    bullets(displaced, ({ ref, host, message }) => excerpt(`${ref.name} has not gone back to ${host}. ${message}`)),
    listWarnings(warnings),
    !isOver && `${IF_TERMINATED} ${escapeMarkdown(ifTerminated(status))}`,
  );
}

const ifTerminated = (status: MaintenanceStatus): string =>
  status.turn
    ? `${status.turn.host} stays cordoned, and its machines stay away or stopped. \`${cancelCommandOf(status)}\` gives them back.`
    : 'No further host is taken.';
