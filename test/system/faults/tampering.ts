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
  if (name.startsWith('signal')) return run(...args);
  // One activity gives addresses to the machines of several sites.
  const urls = new Set(JSON.stringify(args).match(/https:[^"]+\/api2\/json/g));
  const tamperings = [...urls].flatMap((url) => bySimulator.get(url) ?? []);
  const context = Context.current();
  for (const { activities, workflowIds, running } of tamperings) {
    activities.push(name);
    workflowIds.add(context.info.workflowExecution.workflowId);
    running.add(context);
  }
  const due = tamperings.filter(
    ({ activities, twice }) => twice?.name === name && activities.filter((one) => one === name).length === twice.nth,
  );
  try {
    if (due.length > 0) await run(...args);
    for (const { twice } of due) twice.done = true;
    return await run(...args);
  } finally {
    for (const { running } of tamperings) running.delete(context);
  }
}
