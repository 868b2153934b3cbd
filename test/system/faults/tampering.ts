// Faults on the worker's side. A test file puts `tamperWith` between the worker and its activities.
import { Context } from '@temporalio/activity';
import type { Site } from '../../support/site.ts';

export interface Tampering {
  /** The names of the site's activities, in the order that they began. */
  activities: string[];
  workflowIds: Set<string>;
  /** The place in `activities` of one that is to run twice. */
  twice?: { name: string; nth: number; done?: boolean };
  /** Lets the activities that are running now time out: their work goes on, and the server hears no more of it. */
  silence(): void;
}

const bySimulator = new Map<string, Tampering & { running: Set<Context> }>();

export function tamperingFor({ sim }: Site): Tampering {
  const running = new Set<Context>();
  const silence = () => running.forEach((context) => Object.assign(context, { heartbeat: () => undefined }));
  const tampering = { activities: [], workflowIds: new Set<string>(), running, silence };
  bySimulator.set(sim.url, tampering);
  return tampering;
}

export function tamperWith(activities: object) {
  const wrapped = Object.entries(activities).map(([name, run]) => [name, (...args) => tamper(name, run, args)]);
  // The observer's reads would meet faults that are meant for a step.
  return { ...Object.fromEntries(wrapped), watchMachines: () => Context.current().cancelled };
}

async function tamper(name: string, run, args: unknown[]) {
  const tampering = bySimulator.get(/https:[^"]+\/api2\/json/.exec(JSON.stringify(args))?.[0]);
  if (!tampering || name.startsWith('signal')) return run(...args);
  const { activities, workflowIds, running, twice } = tampering;
  const context = Context.current();
  activities.push(name);
  workflowIds.add(context.info.workflowExecution.workflowId);
  running.add(context);
  try {
    if (twice?.name === name && activities.filter((one) => one === name).length === twice.nth) {
      await run(...args);
      twice.done = true;
    }
    return await run(...args);
  } finally {
    running.delete(context);
  }
}
