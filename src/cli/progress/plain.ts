import type { Progress } from '../../operations/follow.ts';
import { linesOf, newWarnings } from './lines.ts';

export interface ProgressView {
  update(all: Progress[]): void;
  /** Called once, before anything else is printed. */
  close(): void;
}

/** For logs: one line on stderr whenever an object changes. */
export function plainView(): ProgressView {
  const printed = new Map<string, string>();
  const warned = new Set<string>();
  return {
    update(all) {
      linesOf(all).forEach(({ name, phase, where, reason, message }, index) => {
        const { action, state, current } = all[index] as Progress;
        const unremarkable = !printed.has(name) && (state !== 'waiting' || !current || action === 'created');
        const text = [[phase, where && `(${where})`].join(' ').trim(), reason, message].filter(Boolean).join(': ');
        if (!unremarkable && printed.get(name) !== text) console.error(`${name}: ${text}`);
        printed.set(name, text);
      });
      for (const warning of newWarnings(all, warned)) console.error(`warning: ${warning}`);
    },
    close: () => undefined,
  };
}
