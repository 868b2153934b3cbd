import { HEALS_MEMO } from '../../core/memo.ts';
import { healAt } from '../../core/pool/healing.ts';
import { availableAt } from '../../core/pool/member-health.ts';
import type { Member } from '../../core/pool/member.ts';
import { acceptReport } from '../../core/pool/membership.ts';
import { nodeRequests } from '../../core/pool/nodes.ts';
import { isLarge, REQUESTS_AT_ONCE, roomForWork } from '../../core/pool/pace.ts';
import type { PoolRecord, PoolStatus } from '../../core/pool/record.ts';
import { reviewPool } from '../../core/pool/status.ts';
import { Children } from '../entity/children.ts';
import type { Entity, Next } from '../entity/entity.ts';
import { keepInMemo } from '../entity/visibility.ts';
import { BACKOFF, POOL_RECHECK } from '../retries.ts';
import { Inbox } from '../shared-requests.ts';
import { detailsOf, farewellOf, ifPoolEnded } from './details.ts';

/** What the steps of a pool share: its record, its links, and how much and how soon it may act. */
export class PoolState {
  readonly entity: Entity<PoolRecord>;
  readonly record: PoolRecord;
  readonly members: Children<'machine'>;
  readonly inbox = new Inbox();
  /** How many more members may be set to work in this round. */
  quota = 0;
  /** The last round ended in a rest. */
  hasRested = false;
  /** The last requests to the workload cluster, so that a burst of reports does not repeat them. */
  lastLook = { requests: '', at: 0, tasks: new Set<string>() };
  /** The next round asks Proxmox whether the members work, or this one has. */
  mustSeeVms = false;
  hasSeenVms = false;
  /** A request or the time has made it worth reading the bootstrap data again. */
  mustSeeSeedData = true;

  /** When a round last had cause to trust the record. */
  lastRoundAt = 0;
  #goesOnAtOnce = false;
  #shown = { status: '', since: 0 };

  constructor(entity: Entity<PoolRecord>) {
    this.entity = entity;
    this.record = entity.record;
    this.members = new Children(entity, 'machine', (report) => acceptReport(this.record, report, Date.now()));
  }

  /** For when a member's workflow may not be what the record says. */
  resync(): void {
    this.record.resyncAt = 0;
    this.entity.wake();
  }

  lookAgain(): Next {
    this.mustSeeVms = true;
    return 'again';
  }

  /** The round has decided something that is to be done to a Node. */
  get hasNewNodeTasks(): boolean {
    const tasks = nodeRequests(this.record, Date.now()).filter(({ task }) => task !== 'read');
    return tasks.some(({ name, task }) => !this.lastLook.tasks.has(`${name} ${task}`));
  }

  get isResyncDue(): boolean {
    return Date.now() >= this.record.resyncAt;
  }

  beginQuota(): void {
    const room = isLarge(this.record) ? roomForWork(this.record) : Infinity;
    this.quota = Math.min(room, REQUESTS_AT_ONCE);
    // If members at work are what keeps the others waiting, their reports begin the next round.
    this.#goesOnAtOnce = room > this.quota;
  }

  /** As many of these as the quota still allows. */
  take(wanted: Member[]): Member[] {
    const taken = wanted.slice(0, this.quota);
    this.quota -= taken.length;
    if (this.quota === 0 && this.#goesOnAtOnce) this.entity.wake();
    return taken;
  }

  show(gone = false): PoolStatus {
    const review = reviewPool(this.record, Date.now());
    const { status } = review;
    const { phase, reason, cluster } = status;
    const details = gone ? farewellOf(this.record) : detailsOf(this.record, review);
    this.entity.acknowledge();
    this.entity.show({ status, search: { phase, reason, cluster }, details, ifEnded: ifPoolEnded(this.record), gone });
    keepInMemo(HEALS_MEMO, !!this.record.spec.healAfterSeconds && !this.record.paused);
    return status;
  }

  /** A pool looks again at each signal, and unasked ever more rarely while nothing changes. */
  restAfter(status: PoolStatus): Next {
    const [pool, now] = [this.record, Date.now()];
    const { share, soonest, latest, idle } = POOL_RECHECK;
    if (JSON.stringify(status) !== this.#shown.status) this.#shown = { status: JSON.stringify(status), since: now };
    const isReady = status.phase === 'Ready';
    const backoff = Math.max(isReady ? latest : soonest, (now - this.#shown.since) * share);
    const times = pool.members.flatMap((member) => [availableAt(member, pool), healAt(member, pool)]);
    if (pool.proof?.state === 'failed') times.push(pool.proof.at + BACKOFF.longest);
    const longest = isReady && pool.workload.access === 'none' ? idle : latest;
    const next = times.reduce((first, time) => (time > now ? Math.min(first, time - now) : first), longest);
    // Nobody tells a pool that a Node has failed.
    const { healAfterSeconds = Infinity } = pool.workload.access === 'none' ? {} : pool.spec;
    this.hasRested = true;
    return { restMs: Math.min(backoff, next, Math.max(soonest, healAfterSeconds * 500)) };
  }
}
