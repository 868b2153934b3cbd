import {
  patched,
  proxyActivities,
  proxyLocalActivities,
  setCurrentDetails,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import type { ProxmoxActivities } from '../../activities/proxmox.ts';
import type { Progress, Target } from '../../model/attempt.ts';
import type { Connection } from '../../model/connection.ts';
import type { ObjectRef } from '../../model/ids.ts';
import { vmMayExist, type Claim, type FileRef } from '../../model/machine.ts';
import { kindOf, type Explained, type Reason } from '../../model/reasons.ts';
import { detailsOf, explain } from '../failures.ts';
import { ledgerOf } from '../placement.ts';
import { Inbox, signals } from '../requests.ts';
import { BACKOFF, LATE_WRITES, PROXMOX_GLANCE, PROXMOX_READ, PROXMOX_WRITE, WRITE_WINDOW } from '../retries.ts';
import type { StatusPublisher } from '../status.ts';
import { escapeMarkdown } from '../visibility.ts';

const MAX_WARNINGS = 10;

type Read<T> = (proxmox: ProxmoxActivities) => Promise<T>;
type Write<T> = (proxmox: ProxmoxActivities, notAfter: number) => Promise<T>;

export const readProxmox = <T>(summary: string, read: Read<T>): Promise<T> =>
  read(proxyActivities<ProxmoxActivities>({ ...PROXMOX_READ, summary: escapeMarkdown(summary) }));

export const writeProxmox = <T>(summary: string, write: Write<T>): Promise<T> =>
  write(
    proxyActivities<ProxmoxActivities>({ ...PROXMOX_WRITE, summary: escapeMarkdown(summary) }),
    Date.now() + WRITE_WINDOW.send,
  );

/** The last moment at which a write that is scheduled now can land. */
export const doubtFromNow = (): number => Date.now() + WRITE_WINDOW.send + WRITE_WINDOW.land;

/** Thrown when a wait has filled the history. The workflow starts over, and goes on from what exists. */
export class StartOver extends Error {}

/** Runs the steps of one attempt under the retry policies, and keeps its claim and what it shows. */
export class Steps {
  readonly inbox = new Inbox();
  readonly progress: Progress;
  /** Unset for a template. */
  readonly ref: ObjectRef | undefined;
  connection: Connection;
  /** Failures that end a step at once, because the caller has a better cure than waiting. */
  impatientWith: readonly Reason[] = [];
  deadline = BACKOFF.deadline;
  readonly #publisher: StatusPublisher<Progress> | undefined;
  #step: Explained;
  #settledUntil = 0;

  constructor(connection: Connection, progress: Progress, publisher?: StatusPublisher<Progress>, ref?: ObjectRef) {
    this.ref = ref;
    this.connection = connection;
    this.progress = progress;
    this.#publisher = publisher;
    this.#step = { reason: progress.reason, message: progress.message };
  }

  get claim(): Claim {
    if (!this.progress.claim) throw new Error('This step needs a claim');
    return this.progress.claim;
  }

  get target(): Target {
    return { connection: this.connection, claim: this.claim };
  }

  /** A request for the claim's VMID got no answer, and not so long ago. */
  get mayLandLate(): boolean {
    const { notAfter = 0 } = this.claim;
    return vmMayExist(this.claim) && Date.now() < notAfter + LATE_WRITES.heeded && patched('quarantine-doubted-vmids');
  }

  amend(change: Partial<Claim>): void {
    this.progress.claim = { ...this.claim, ...change };
  }

  /** Adds to what a deletion must remove. */
  own({ seeds = [], disks = [] }: { seeds?: FileRef[]; disks?: FileRef[] }): void {
    this.amend({ seeds: union(this.claim.seeds, seeds), disks: union(this.claim.disks, disks) });
  }

  warn(warnings: string[]): void {
    this.progress.warnings = [...new Set([...this.progress.warnings, ...warnings])].slice(-MAX_WARNINGS);
  }

  /** Says which step is under way. It waits for nothing. */
  announce(reason: Reason, message: string): void {
    this.#step = { reason, message };
    this.#show(this.#step);
  }

  /** For a step that is over so soon that telling the machine would cost more than the step. */
  announceIfHeldUp(reason: Reason, message: string): void {
    this.#step = { reason, message };
  }

  /** Returns once the machine has the claim on record, where it survives even a termination of this attempt. */
  async record(): Promise<void> {
    this.#publisher?.publish(this.progress);
    await this.#publisher?.flush();
  }

  read<T>(summary: string, read: Read<T>): Promise<T> {
    return this.persist(() => readProxmox(summary, read));
  }

  /** A read that mostly needs no call to Proxmox, and so is not worth a round through the task queue. */
  glance<T>(summary: string, read: Read<T>): Promise<T> {
    return this.persist(() => read(proxyLocalActivities<ProxmoxActivities>({ ...PROXMOX_GLANCE, summary })));
  }

  write<T>(summary: string, write: Write<T>): Promise<T> {
    return this.persist(() => this.#writeOnce(summary, write));
  }

  /** For a write that carries no identity: a late one must land before the VMID can pass to someone else. */
  writeAfterDoubt<T>(summary: string, write: Write<T>): Promise<T> {
    return this.persist(() => this.outwaitDoubt().then(() => this.#writeOnce(summary, write)));
  }

  /** Returns once the host has taken up each write of unknown outcome, and the tasks of those have ended. */
  async outwaitDoubt(): Promise<void> {
    const { notAfter = 0 } = this.claim;
    if (notAfter <= this.#settledUntil) return;
    const left = notAfter - Date.now();
    if (left > 0) {
      const message = `A request whose outcome is unknown may still reach Proxmox, for ${Math.ceil(left / 1000)} s.`;
      this.#show({ reason: 'AwaitingLateWrites', message });
      await sleep(left, { summary: 'Outwait a write of unknown outcome' });
      this.#show(this.#step);
    }
    await this.read('Wait for tasks that may be ours', (proxmox) => proxmox.awaitTasks(this.target));
    if (this.ref && this.mayLandLate) {
      const site = await this.glance('Name the cluster', (proxmox) => proxmox.nameSite(this.connection));
      const quarantine = { vmid: this.claim.placement.vmid, until: Date.now() + LATE_WRITES.quarantine };
      await signals.signalWithStart(ledgerOf({ source: this.ref.source, site }), 'quarantine', quarantine);
    }
    this.#settledUntil = notAfter;
  }

  /** Repeats `work` for as long as its failure may pass, and shows that failure meanwhile. */
  async persist<T>(work: () => Promise<T>): Promise<T> {
    let failingSince: number | undefined;
    for (let pause = BACKOFF.first; ; pause = Math.min(2 * pause, BACKOFF.longest)) {
      try {
        const result = await work();
        if (pause > BACKOFF.first) this.#show(this.#step);
        return result;
      } catch (error) {
        const why = explain(error);
        const kind = kindOf(why.reason);
        failingSince = kind === 'waiting' ? undefined : (failingSince ?? Date.now());
        const overdue = failingSince !== undefined && Date.now() - failingSince >= this.deadline;
        if (kind === 'taken' || kind === 'needsPerson' || overdue || this.impatientWith.includes(why.reason))
          throw error;
        if (kind === 'waiting' && workflowInfo().continueAsNewSuggested) throw new StartOver();
        this.#show(why);
        // Spread out, so that those who collided do not collide again.
        await sleep(Math.round(pause * (0.75 + Math.random() / 2)), { summary: `Back off: ${why.reason}` });
      }
    }
  }

  async #writeOnce<T>(summary: string, write: Write<T>): Promise<T> {
    const notAfter = doubtFromNow();
    try {
      return await writeProxmox(summary, write);
    } catch (error) {
      // A write that has begun is followed to its end, so one that ends as cancelled was never sent.
      const { reason } = explain(error);
      if (reason === 'OutcomeUnknown' || reason === 'InternalError') this.amend({ notAfter });
      this.own({ disks: detailsOf<{ strays: FileRef[] }>(error)?.strays });
      throw error;
    }
  }

  #show(why: Explained): void {
    Object.assign(this.progress, why);
    setCurrentDetails(`**${why.reason}**: ${escapeMarkdown(why.message)}`);
    this.#publisher?.publish(this.progress);
  }
}

function union(known: FileRef[], added: FileRef[]): FileRef[] {
  const isNew = (file: FileRef): boolean =>
    !known.some(({ host, volid }) => host === file.host && volid === file.volid);
  return [...known, ...added.filter(isNew)];
}
