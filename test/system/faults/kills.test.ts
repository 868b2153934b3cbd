// Real processes are killed, and real workflows reset and terminated, with work under way.
import { describe, test } from 'vitest';
import { createCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile, startLab } from '../../support/lab.ts';
import { ROUTES, several } from '../../support/site.ts';
import { Bystanders, TEMPLATE } from './bystanders.ts';

const lab = labForFile();
const ONE_HOST = { nodes: [{ name: 'pve1' }], guests: [{ vmid: 100, name: 'm1' }, TEMPLATE] };

const hold = ({ sim }, match, times = 1) => sim.inject({ match, times, fault: { kind: 'taskHeld' } });

async function siteIn(someLab, config = {}) {
  const site = await someLab.site({ ...ONE_HOST, ...config });
  const bystanders = new Bystanders(site);
  return Object.assign(site, {
    /** The names of the running VMs, and anything else that is there. */
    outcome() {
      bystanders.expectUnharmed();
      const vms = bystanders.ourVms().map(({ status, config }) => (status === 'running' ? config.name : status));
      return [...vms.sort(), ...bystanders.strayFiles()];
    },
  });
}

/** A Temporal server of the test's own, and `slipway worker` processes. */
async function ownLab({ onTestFinished }, options = {}) {
  const own = await startLab({ worker: false, ...options });
  const cli = createCli(own.env);
  onTestFinished(() => cli.dispose().then(() => own.stop()));
  async function startWorker() {
    const { child, output, result } = cli.start(['worker']);
    await eventually(() => output.stderr).toContain('The worker is ready');
    return { pid: child.pid, kill: (signal = 'SIGKILL') => child.kill(signal) && result };
  }
  return { ...own, startWorker };
}

describe.concurrent('with work under way', () => {
  test.for(['SIGKILL', 'SIGTERM'])('a worker gets %s, and the next finishes the batch', async (signal, context) => {
    const own = await ownLab(context);
    const [worker, site] = await Promise.all([own.startWorker(), siteIn(own)]);
    const machines = several(6);
    const held = [hold(site, ROUTES.create, 2), hold(site, ROUTES.start)];
    const applied = site.apply(machines);
    await eventually(() => held.map(({ fired }) => fired)).toEqual([2, 1]);
    const { code } = await worker.kill(signal);
    held.forEach((fault) => fault.release());
    await own.startWorker();
    await applied;
    context.expect([code, site.outcome()]).toEqual([signal === 'SIGTERM' ? 0 : null, Object.keys(machines)]);
  });

  test('a delete arrives in the middle of a clone, and then the worker is killed', async (context) => {
    const own = await ownLab(context);
    const [worker, site] = await Promise.all([own.startWorker(), siteIn(own)]);
    const held = hold(site, ROUTES.clone);
    await site.apply({ a: { image: { template: TEMPLATE.vmid } } }, { wait: 'none' });
    await eventually(() => held.fired).toBe(1);
    await site.handle('a').signal('delete');
    await site.record('a');
    await worker.kill();
    await own.startWorker();
    await site.reaches('a', { phase: 'Deleting' });
    await held.release();
    await site.handle('a').result();
    context.expect(site.outcome()).toEqual([]);
  });

  test('a worker is killed between the shutdown and the start of a restart', async (context) => {
    const own = await ownLab(context);
    const [worker, site] = await Promise.all([own.startWorker(), siteIn(own)]);
    await site.apply({ a: {} });
    const held = hold(site, ROUTES.shutdown);
    await site.handle('a').signal('restart');
    await eventually(() => held.fired).toBe(1);
    await worker.kill();
    await held.release();
    await eventually(() => site.outcome()).toEqual(['stopped']);
    await own.startWorker();
    await eventually(() => site.outcome()).toEqual(['a']);
  });

  test('the Temporal server is killed, and the batch goes on when it is back', async (context) => {
    const own = await ownLab(context, { persistent: true });
    const [, site] = await Promise.all([own.startWorker(), siteIn(own)]);
    const machines = several(6);
    const held = hold(site, ROUTES.create, 3);
    const applied = site.apply(machines);
    await eventually(() => held.fired).toBe(3);
    await own.temporal.kill();
    await held.release();
    await site.sim.tasksDone();
    await own.temporal.restart();
    await applied;
    context.expect(site.outcome()).toEqual(Object.keys(machines));
  });

  test('two workers both take work, keep to four builds a storage, and one is killed', async (context) => {
    const own = await ownLab(context);
    const [first, second, site] = await Promise.all([own.startWorker(), own.startWorker(), siteIn(own)]);
    const machines = several(12);
    let most = 0;
    site.sim.onRequest(() => {
      const builds = site.sim.state().tasks.filter(({ type, status }) => type === 'qmcreate' && status === 'running');
      most = Math.max(most, builds.length);
    });
    const held = hold(site, ROUTES.create, 4);
    const applied = site.apply(machines);
    await eventually(() => held.fired).toBe(4);
    await site.reaches('m12', { phase: 'Provisioning' });
    const histories = await own.temporal.histories();
    for (const { pid } of [first, second]) context.expect(histories).toContain(`identity: ${pid}@`);
    await first.kill();
    await held.release();
    await applied;
    context.expect([most, site.outcome()]).toEqual([4, Object.keys(machines).sort()]);
  });

  test.for(['during', 'after'])('a machine is reset to its start %s its create', async (moment, { expect }) => {
    const site = await siteIn(lab);
    const held = hold(site, ROUTES.create);
    await site.apply({ a: {} }, { wait: 'none' });
    await eventually(() => held.fired).toBe(1);
    if (moment === 'after') await held.release().then(() => site.reaches('a', { phase: 'Running' }));
    const { events } = await site.handle('a').fetchHistory();
    await lab.temporal.client.workflowService.resetWorkflowExecution({
      ...{ namespace: 'default', reason: 'test', requestId: site.namespace },
      workflowExecution: { workflowId: site.workflowId('a') },
      workflowTaskFinishEventId: events.find((event) => event.workflowTaskCompletedEventAttributes).eventId,
      // Without the attempt's signals, it forgets all that it knew.
      resetReapplyExcludeTypes: [1],
    });
    await site.record('a');
    await held.release();
    await site.reaches('a', { phase: 'Running' });
    expect([site.outcome(), site.requests(ROUTES.create).length]).toEqual([['a'], 1]);
    expect([await site.delete(['a']), site.outcome()]).toEqual([['done'], []]);
  });

  test('a machine is terminated and applied again, and takes its VM back only when told to', async ({ expect }) => {
    const site = await siteIn(lab);
    const held = hold(site, ROUTES.create);
    await site.apply({ a: {} }, { wait: 'none' });
    await eventually(() => held.fired).toBe(1);
    await site.handle('a').terminate();
    await site.apply({ a: {} }, { wait: 'none' });
    await held.release();
    await site.reaches('a', { phase: 'Failed', reason: 'AlreadyExists' });
    expect(await site.apply({ a: {} }, { adopt: true })).toMatchObject([{ phase: 'Running' }]);
    expect([site.outcome(), site.requests(ROUTES.create).length]).toEqual([['a'], 1]);
  });

  test('an attempt is terminated, and a retry finds what it had sent', async ({ expect }) => {
    const site = await siteIn(lab);
    const held = hold(site, ROUTES.create);
    await site.apply({ a: {} }, { wait: 'none' });
    await eventually(() => held.fired).toBe(1);
    await site.handle('a', 'attempt').terminate();
    await site.reaches('a', { phase: 'Failed', reason: 'AttemptInterrupted' });
    await held.release();
    await site.retry('a');
    expect([site.outcome(), site.requests(ROUTES.create).length]).toEqual([['a'], 1]);
  });

  test.for([
    { type: 'placement', route: ROUTES.create, count: 4 },
    { type: 'stageImage', route: ROUTES.download, count: 1 },
  ])('$type is terminated while machines wait on it', async ({ type, route, count }, { expect }) => {
    const site = await siteIn(lab);
    const machines = several(6);
    const held = hold(site, route, count);
    const applied = site.apply(machines);
    await eventually(() => held.fired).toBe(count);
    const siteName = (await site.reaches('m6', { phase: 'Provisioning' }).then(() => site.record('m6'))).claim.ledger;
    const terminated = [];
    for await (const { workflowId } of lab.temporal.client.workflow.list({ query: `WorkflowType = "${type}"` })) {
      if (!workflowId.includes(siteName.split('/').pop())) continue;
      terminated.push(await lab.temporal.client.workflow.getHandle(workflowId).terminate());
    }
    await held.release();
    await applied;
    expect([terminated.length, site.outcome()]).toEqual([1, Object.keys(machines)]);
    expect(site.requests(ROUTES.download)).toHaveLength(1);
  });
});

auditLab(lab);
