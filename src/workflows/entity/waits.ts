// The page of a workflow that starts an entity and waits for it. src/activities/delays.ts is the other end.
import { workflowIdOf, type EntityKind, type ObjectRef } from '../../core/ids.ts';
import { escapeMarkdown, headline, paragraphs } from '../../core/markdown.ts';
import { DELAY_SIGNAL, type Delay } from '../../core/delay.ts';
import { onSignal } from './messages.ts';
import { linkTo, showDetails } from './visibility.ts';

export function showWaitFor(kind: EntityKind, ref: ObjectRef): void {
  const pointer = `${linkTo(workflowIdOf(kind, ref))} shows how it is doing now, and takes its signals. It goes on even if this workflow is ended.`;
  const show = (delay: Delay | null): void =>
    showDetails(paragraphs(delay && headline(delay), delay && escapeMarkdown(delay.message), pointer), ref.namespace);
  onSignal(DELAY_SIGNAL, show);
  show(null);
}
