import { createLogUpdate } from 'log-update';
import type { Progress } from '../../operations/follow.ts';
import { labelled, paint, widthOf } from '../text.ts';
import { drawFrame, FRAME_MS } from './frame.ts';
import { newWarnings } from './lines.ts';
import type { ProgressView } from './plain.ts';

/** For terminals: a line for each object, redrawn in place on stderr, and wiped when the result takes over. */
export function liveView(): ProgressView {
  const stream = process.stderr;
  // Hiding the cursor would install signal handlers that end the process before it can say that the work goes on.
  const render = createLogUpdate(stream, { showCursor: true });
  const started = Date.now();
  const warned = new Set<string>();
  let latest: Progress[] = [];
  const draw = (): void => {
    if (!latest.some(({ state }) => state === 'waiting')) return render.clear();
    const screen = { columns: stream.columns || 80, rows: stream.rows || 24, paint: paint.bind(null, stream) };
    render(drawFrame(latest, Date.now() - started, screen).join('\n'));
  };
  const timer = setInterval(draw, FRAME_MS);
  return {
    update(all) {
      latest = all;
      const warnings = newWarnings(all, warned);
      if (warnings.length > 0 || !all.some(({ state }) => state === 'waiting')) render.clear();
      for (const warning of warnings) console.error(labelled('warning: ', warning, widthOf(stream)));
    },
    close() {
      clearInterval(timer);
      render.clear();
    },
  };
}
