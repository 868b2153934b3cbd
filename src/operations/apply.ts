import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { formatProblem } from '../manifests/problems.ts';
import { workflowIdOf } from '../model/ids.ts';
import type { MachineStatus } from '../model/machine.ts';
import type { SecretRef } from '../model/secret.ts';
import { passOn } from './clusters/changes.ts';
import { checkWait, follow, trackerOf, type Progress, type Tracker, type WaitOptions } from './follow.ts';
import type { Goal, Item, Status } from './kinds/kind.ts';
import { CONCURRENCY, look } from './lookup.ts';
import { loadManifests, type ManifestOptions } from './manifests.ts';
import { actionOf, isBuilt, Reviewer, type Reviewed } from './review.ts';
import { storeSecrets } from './secrets.ts';
import type { Session } from './session.ts';
import { signal } from './signal.ts';
import { start } from './start.ts';

export interface ApplyOptions extends ManifestOptions, WaitOptions {
  /** Default: `running`. */
  wait?: Goal | 'none';
  /** Take over a VM that carries a machine's tag, and that no workflow claims. */
  adopt?: boolean;
  /** Called for each Secret that is new or changed, once it is stored. */
  onSecret?: (secret: SecretRef) => void;
  /** The same for each ProxmoxCluster. */
  onCluster?: (cluster: { namespace: string; name: string }) => void;
}

/**
 * Temporal advances all new workflows abreast, so in a large batch no download would begin until every machine was
 * placed. The first groups get a head start, and keep Proxmox busy meanwhile.
 */
const GROUPS = [16, 32, Infinity];
const HEAD_START_MS = 3_000;

/** Checks everything, then stores the secrets and clusters, then starts or updates each object, then waits. */
export async function apply(session: Session, options: ApplyOptions): Promise<Progress[]> {
  const { adopt = false } = options;
  const wait = checkWait(options.wait);
  const manifests = await loadManifests(session, options, 'apply');
  const reviewer = new Reviewer(session, manifests, options);
  const reviews = await reviewer.reviewAll();

  for (const secret of await storeSecrets(session, manifests.secrets)) options.onSecret?.(secret);
  for (const cluster of manifests.clustersToRemember) {
    if (await session.clusters.remember(cluster))
      options.onCluster?.({ namespace: cluster.namespace, name: cluster.spec.name });
  }
  const told = reviews.flatMap(({ existing, signal }) => (existing && signal ? existing.workflowId : []));
  await passOn(session, reviewer.clusterChanges, new Set(told));
  const request = async (reviewed: Reviewed): Promise<Tracker> => {
    let tracker = await carryOut(session, reviewed, adopt);
    // Another command came between the review and now, so the review is out of date.
    while (!tracker) tracker = await carryOut(session, await reviewer.review(reviewed.kind, reviewed.entry), adopt);
    return tracker;
  };
  const unbuilt = new Set(
    reviews.filter((one) => !isBuilt(one)).map(({ kind, entry }) => workflowIdOf(kind.name, entry.ref)),
  );
  const trackers: Tracker[] = [];
  for (const size of GROUPS) {
    const group = await pLimit(CONCURRENCY).map(reviews.splice(0, size), request);
    trackers.push(...group);
    if (reviews.length > 0) await untilStarted(session, group);
  }
  return (await follow(session, trackers, wait, options)).map((progress) => markAdopted(progress, unbuilt));
}

/** `unbuilt` are the workflows that had no VM before this apply. A machine with a `providerID` shows it from the start. */
function markAdopted(progress: Progress, unbuilt: Set<string>): Progress {
  const { adopted, providerID, vmid, phase, workflowId } = progress.item as Item<MachineStatus>;
  const takesOver = adopted || (providerID && vmid === null && phase !== 'Failed');
  return takesOver && unbuilt.has(workflowId) ? { ...progress, adopted: true } : progress;
}

async function carryOut(session: Session, reviewed: Reviewed, adopt: boolean): Promise<Tracker | undefined> {
  const { kind, entry, existing, problems, retrying } = reviewed;
  if (problems.length > 0) throw new Error(problems.map(formatProblem).join('\n'));
  if (!existing) {
    const item = await start(session, kind, entry, adopt);
    return item && trackerOf(kind, item, 'created');
  }
  if (reviewed.signal && !(await signal(session, existing, 'apply', reviewed.signal))) return undefined;
  const action = actionOf(reviewed);
  // Any other digest will do, since a later apply may overtake this one.
  const isCurrent = (status: Status): boolean =>
    (action !== 'updated' || status.specDigest !== existing.specDigest) && (retrying?.(status) ?? true);
  return trackerOf(kind, existing, action, isCurrent);
}

async function untilStarted(session: Session, group: Tracker[]): Promise<void> {
  const last = group.findLast(({ progress }) => progress.action === 'created');
  const deadline = Date.now() + HEAD_START_MS;
  while (last && Date.now() < deadline) {
    const { item } = await look(session, last.kind, last.progress.item);
    if (item?.reason !== 'WaitingForWorker' && item?.reason !== 'Placing') return;
    await sleep(100);
  }
}
