// A person who makes every ordinary slip, and afterwards does only what a machine's status asks for.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowFailedError, WorkflowNotFoundError } from '@temporalio/client';
import { arrayFromPayloads, defaultPayloadConverter } from '@temporalio/common';
import { expect, vi } from 'vitest';
import { InputError } from '../../../src/index.ts';
import { kindOf } from '../../../src/core/reasons.ts';
import type { ProxmoxSimulator } from '../../../simulator/proxmox/index.ts';
import { eventually } from '../../support/eventually.ts';
import type { Lab } from '../../support/lab.ts';
import { Site } from '../../support/site.ts';
import type { Bystanders } from './bystanders.ts';

/** Slips that need a machine whose VM runs. */
export const VM_SLIPS = ['restoreBackup', 'stripTags', 'migrateVm', 'stopVm', 'applyElsewhere', 'deleteElsewhere'];
/** No slips, but work that meets the same faults. */
export const OPERATIONS = ['change', 'restart', 'stopAndStart', 'migrate'];
/** Slips for any moment of a machine's life. */
export const WORKFLOW_SLIPS = ['garbleSignal', 'resetMachine', 'resetAttempt', 'copyMachine', 'copyAttempt'];
/** Slips that strike all machines at once. */
export const CLUSTER_SLIPS = ['renewCertificate', 'renewToken'];

const MALFORMED_SIGNALS = [
  ['delete', { forget: 'true' }],
  ['delete', { Forget: true }],
  ['delete', 'forget'],
  ['Delete'],
  ['apply', { spec: { vm: {} } }],
  ['pause', 'yes'],
  ['progress', { claim: null }],
  ['observed', 7],
];

const MOST_NUDGES = 15;
const PATIENCE = { timeout: 6 * 60_000, interval: 1_500 };
const FIRST_COPY_VMID = 20_000;
const EXCLUDE_SIGNALS = 1;

interface Surroundings {
  lab: Lab;
  site: Site;
  bystanders: Bystanders;
  /** Another cluster, whose files have the same names. */
  elsewhere: ProxmoxSimulator;
  pick: <T>(options: T[]) => T;
}

export class CarelessOperator {
  /** How often each slip was made. */
  readonly made: Record<string, number> = {};
  /** The machines whose deletion was really asked for. */
  readonly doomed = new Set<string>();
  /** The machines that were restored or reset, whose deletion may have to leave something. */
  readonly muddled = new Set<string>();
  /** The machines that could not tell their VM from its copy after a reset, and were given up with both left. */
  readonly forgotten = new Set<string>();
  /** What the deletions said. */
  readonly warnings: string[] = [];
  readonly #lab: Lab;
  readonly #site: Site;
  readonly #elsewhere: Site;
  readonly #bystanders: Bystanders;
  readonly #pick: Surroundings['pick'];
  readonly #specs = new Map<string, object>();
  readonly #restored = new Set<string>();
  readonly #wasReset = new Set<string>();
  readonly #applying = new Set<Promise<unknown>>();
  #renewing: Promise<unknown> = Promise.resolve();
  #copyVmid = FIRST_COPY_VMID;

  constructor({ lab, site, bystanders, elsewhere, pick }: Surroundings) {
    this.#lab = lab;
    this.#site = site;
    this.#elsewhere = new Site(lab, elsewhere, site.namespace);
    this.#bystanders = bystanders;
    this.#pick = pick;
  }

  /** The files hold the token and the fingerprint, so none is applied while those are being renewed. */
  async apply(name: string, spec: object, options = {}) {
    this.#specs.set(name, spec);
    const applying = this.#renewing.then(() => this.#applyFiles({ [name]: spec }, options));
    this.#applying.add(applying);
    await applying.finally(() => this.#applying.delete(applying));
  }

  /** Waits until both the machine and its VM run, and the VM has its tag. */
  untilRunning(name: string) {
    return this.#tend(name, 'retry', async ({ memo }) => {
      // A reset that leaves out the signals also forgets a start. This is the cure that the message gives.
      if (memo.status.reason === 'StoppedOnRequest' && this.#wasReset.has(name)) await this.#signal(name, 'start');
      const vm = memo.status.phase === 'Running' && this.#vmOf(name);
      return vm?.status === 'running' && /\bslipway-/.test(vm.config.tags);
    });
  }

  async askToDelete(name: string) {
    this.doomed.add(name);
    await this.#signal(name, 'delete');
  }

  async untilDeleted(name: string) {
    await this.#tend(name, 'delete', ({ status }) => status.name === 'COMPLETED');
    const [result, status] = await Promise.all([this.#site.handle(name).result(), this.#site.status(name)]);
    this.warnings.push(...(result?.warnings ?? []), ...status.warnings);
  }

  /** A slip that returns false found no occasion, and is not counted. */
  async slip(kind: string, name: string) {
    if (this.forgotten.has(name) && !CLUSTER_SLIPS.includes(kind)) return;
    if ((await this[kind](name)) !== false) this.made[kind] = (this.made[kind] ?? 0) + 1;
  }

  /** More memory and a further disk, with the restart. */
  async change(name: string) {
    const hardware = { memory: 8192, extraDisks: [{ size: '1G' }] };
    await this.#operate(name, () => this.apply(name, { ...this.#specs.get(name), hardware }, { restart: true }));
    const { config, pending } = this.#vmOf(name);
    const disks = Object.values(config).filter((value) => /^local-lvm:/.test(value));
    expect([config.memory, pending.memory, disks.length]).toEqual(['8192', undefined, 2]);
  }

  restart = (name: string) => this.#operate(name, () => this.#signal(name, 'restart'));

  /** A new manifest, such as one with a renewed certificate, calls off a replacement that has failed. */
  async replace(name: string) {
    const { providerID, attempt } = await this.#site.status(name);
    await this.#signal(name, 'replace', { uuid: randomUUID() });
    await this.#tend(
      name,
      'retry',
      ({ memo: { status } }) =>
        status.built && status.attempt > attempt && !status.operation && !status.failedOperation,
    );
    if ((await this.#site.status(name)).providerID === providerID) await this.replace(name);
  }

  async stopAndStart(name: string) {
    await this.#operate(name, () => this.#signal(name, 'stop'), 'stopped');
    await this.#operate(name, () => this.#signal(name, 'start'));
  }

  async migrate(name: string) {
    const { node: from, vmid } = this.#vmOf(name);
    const moves = () =>
      this.#site.sim
        .state()
        .tasks.filter(
          ({ type, id, exitstatus }) => type === 'qmigrate' && +id === vmid && /^(OK|WARNINGS)/.test(exitstatus),
        );
    const before = moves().length;
    const hasMoved = async () => (await this.#site.record(name)).attempts.at(-1).outcome === 'Succeeded';
    for (let tries = 0; tries < MOST_NUDGES && (tries === 0 || !(await hasMoved())); tries++)
      await this.#operate(name, () => this.#signal(name, 'migrate', { from }));
    expect([moves().length - before, this.#bystanders.hasItsSeed(vmid)]).toEqual([1, true]);
  }

  async #operate(name: string, ask: () => Promise<unknown>, end = 'running') {
    const before = (await this.#site.status(name)).attempt;
    await ask();
    await this.#tend(
      name,
      'retry',
      ({ memo: { status } }) => status.attempt > before && !status.operation && !status.failedOperation,
    );
    expect(this.#vmOf(name).status).toBe(end);
  }

  restoreBackup(name: string) {
    const { vmid, node } = this.#vmOf(name);
    const where = { vmid: this.#copyVmid++, node: this.#pick([node, node, this.#otherNode(node)]) };
    this.#site.sim.backUp(vmid).restore({ ...where, status: this.#pick(['running', 'stopped']) });
    this.#bystanders.addCopy(where.vmid);
    this.#restored.add(name);
    this.muddled.add(name);
  }

  stripTags(name: string) {
    this.#site.sim.setGuestConfig(this.#vmOf(name).vmid, { tags: this.#pick([null, 'tidy']) });
  }

  migrateVm(name: string) {
    const { vmid, node } = this.#vmOf(name);
    this.#site.sim.migrateGuest(vmid, this.#otherNode(node));
  }

  async stopVm(name: string) {
    await this.#site.sim.stopGuest(this.#vmOf(name).vmid);
  }

  async applyElsewhere(name: string) {
    const machines = this.#pick([{}, { [name]: {} }]);
    await expect(this.#elsewhere.apply(machines, { wait: 'none' })).rejects.toThrow(InputError);
  }

  /** The other cluster has the same name in its files, or one of its own. */
  async deleteElsewhere(name: string) {
    const text = this.#elsewhere.manifest({ [name]: {} }).replace(/\blab$/gm, this.#pick(['lab', 'other']));
    const options = { files: [{ name: 'other.yaml', text }], namespace: this.#site.namespace, timeoutMs: 0 };
    await expect(this.#lab.slipway.delete(options)).rejects.toThrow(InputError);
  }

  async garbleSignal(name: string) {
    if (!(await this.#signal(name, ...this.#pick(MALFORMED_SIGNALS)))) return false;
    // The next signal that is understood, such as a new token, takes the answer out of the memo again.
    const answers = (event) => event.workflowPropertiesModifiedEventAttributes?.upsertedMemo.fields.ignoredSignal;
    const handle = this.#site.handle(name);
    const isAnswered = async () =>
      (await handle.describe()).status.name !== 'RUNNING' || (await handle.fetchHistory()).events.some(answers);
    await vi.waitFor(async () => expect(await isAnswered()).toBe(true), PATIENCE);
  }

  /** Without its signals a machine forgets its VM. If only a restored copy is left then, nothing tells it from ours. */
  async resetMachine(name: string) {
    const mayForget = !(this.#restored.has(name) && this.doomed.has(name));
    this.#wasReset.add(name);
    await this.#reset(name, 'machine', mayForget ? this.#pick([[], [], [EXCLUDE_SIGNALS]]) : []);
  }

  resetAttempt = (name: string) => this.#reset(name, 'attempt', []);
  copyMachine = (name: string) => this.#copy(name, 'machine');
  copyAttempt = (name: string) => this.#copy(name, 'attempt');

  /** The files pin only the first host's certificate. Slipway learns the others from the cluster. */
  renewCertificate() {
    const { sim } = this.#site;
    const { node } = sim.endpoint();
    return this.#renew(() => [node, this.#otherNode(node)].forEach((one) => sim.renewCertificate(one)));
  }

  renewToken() {
    return this.#renew(() => (this.#site.credentials.secret = this.#site.sim.renewToken()));
  }

  #renew(change: () => unknown) {
    this.#renewing = Promise.allSettled([this.#renewing, ...this.#applying]).then(async () => {
      change();
      await sleep(this.#pick([0, 1_000, 3_000]));
      await this.#applyFiles({});
    });
    return this.#renewing;
  }

  /** An apply may ask Proxmox, and meet a fault there. */
  async #applyFiles(machines: Record<string, object>, options = {}) {
    const apply = () => this.#site.apply(machines, { ...options, wait: 'none' });
    await apply().catch(apply).catch(apply);
  }

  async #reset(name: string, kind: string, resetReapplyExcludeTypes: number[]) {
    this.muddled.add(name);
    const { workflowExecution, events } = await this.#history(name, kind);
    const { eventId } = this.#pick(events.filter(isResetPoint));
    await this.#lab.temporal.client.workflowService.resetWorkflowExecution({
      ...{ namespace: 'default', reason: 'a slip', requestId: randomUUID() },
      ...{ workflowExecution, workflowTaskFinishEventId: eventId, resetReapplyExcludeTypes },
    });
    // Until the new run has had its turn, its memo is that of the point that it was reset to.
    if (kind === 'machine') await vi.waitFor(() => this.#site.record(name), PATIENCE);
  }

  /** As "Start Workflow Like This One" in the Temporal UI. The copy is then deleted. */
  async #copy(name: string, kind: string) {
    const { events } = await this.#history(name, kind);
    const { workflowType, taskQueue, input } = events[0].workflowExecutionStartedEventAttributes;
    const copy = await this.#lab.temporal.client.workflow.start(workflowType.name, {
      workflowId: this.#pick([randomUUID(), this.#site.workflowId(`${name}-copy`, kind)]),
      taskQueue: taskQueue.name,
      args: arrayFromPayloads(defaultPayloadConverter, input.payloads),
    });
    await copy.signal('delete').catch(unlessEnded);
    await eventually(async () => (await copy.describe()).status.name).toBe('FAILED');
    await expect(copy.result()).rejects.toThrow(WorkflowFailedError);
  }

  /** Of the latest run, once that has done something. */
  #history(name: string, kind: string) {
    return vi.waitFor(async () => {
      const { workflowId, runId } = await this.#site.handle(name, kind).describe();
      const { events } = await this.#lab.temporal.client.workflow.getHandle(workflowId, runId).fetchHistory();
      expect(events.some(isResetPoint)).toBe(true);
      return { workflowExecution: { workflowId, runId }, events };
    }, PATIENCE);
  }

  /** Waits for `isDone`, and sends `nudge` once for each status that needs a person. */
  async #tend(name: string, nudge: 'retry' | 'delete', isDone: (description) => boolean | Promise<boolean>) {
    const nudged = new Set<string>();
    for (const deadline = Date.now() + PATIENCE.timeout; ; await sleep(PATIENCE.interval)) {
      const description = await this.#site.handle(name).describe();
      if (this.forgotten.has(name) || (await isDone(description))) return;
      const { phase, reason, message, attempt, failedOperation } = description.memo.status;
      const shown = `${phase} (${reason}) in attempt ${attempt}: ${message}`;
      if (description.status.name !== 'RUNNING' || nudged.size > MOST_NUDGES || Date.now() > deadline) {
        throw new Error(`It stays ${shown} Its workflow is ${description.status.name}.`);
      }
      if (reason === 'AlreadyExists' && this.#restored.has(name) && this.#wasReset.has(name)) return this.#forget(name);
      // A reset that leaves out the signals also forgets the deletion.
      const forgot = nudge === 'delete' && phase !== 'Deleting';
      const needsPerson =
        forgot || phase === 'Failed' || failedOperation || reason === 'WasReset' || kindOf(reason) === 'needsPerson';
      const occasion = `${phase} ${reason} ${attempt}`;
      if (!needsPerson || nudged.has(occasion)) continue;
      nudged.add(occasion);
      await this.#renewing;
      // A reset can bring back a fingerprint from before a renewal. This is the cure that the message gives.
      if (reason === 'UntrustedCertificate') await this.#renew(() => undefined);
      if (nudge === 'delete') await this.#site.delete([name], { timeoutMs: 0 });
      else await this.#signal(name, 'retry');
    }
  }

  async #forget(name: string) {
    this.forgotten.add(name);
    expect(await this.#site.delete([name], { forget: true })).toEqual(['done']);
  }

  /** False if the workflow has ended. */
  #signal(name: string, signal: string, ...args: unknown[]) {
    const sending = this.#site.handle(name).signal(signal, ...args);
    return sending.then(() => true, unlessEnded);
  }

  #vmOf = (name: string) => this.#bystanders.ourVms().find(({ config }) => config.name === name);
  #otherNode = (node: string) => this.#pick(this.#site.sim.endpoints.filter((one) => one.node !== node)).node;
}

const isResetPoint = (event) => !!event.workflowTaskCompletedEventAttributes;

function unlessEnded(error: unknown) {
  if (error instanceof WorkflowNotFoundError) return false;
  throw error;
}
