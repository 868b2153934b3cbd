// Whether the machines and pools have room, and whether their images can be had.
import { randomUUID } from 'node:crypto';
import type { ObjectRef } from '../../core/ids.ts';
import { resolve, UNKNOWN_IMAGE } from '../../core/image.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import type { PoolSpec } from '../../core/pool/spec.ts';
import { placeOnEmptyCluster } from '../../core/scheduler/empty-cluster.ts';
import type { Inventory } from '../../core/scheduler/inventory.ts';
import type { Decision } from '../../core/scheduler/placement.ts';
import type { PlacementResponse } from '../../core/scheduler/protocol.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../proxmox/client/index.ts';
import { placeMachines, placementRequestOf } from '../../proxmox/hosts/place.ts';
import { imageChecker } from '../../proxmox/images/check-image.ts';
import { findPoolVms } from '../../proxmox/vm/find.ts';
import type { Finding } from './finding.ts';

/** A machine, or a pool with its template as `spec`. */
export interface Subject {
  ref: ObjectRef;
  spec: MachineSpec;
  pool?: PoolSpec;
}

/** One VM that is asked for. */
interface Wanted {
  subject: Subject;
  spec: MachineSpec;
  /** It is one more than a built pool has, and stands for the members that a rollout would make. */
  isSpare?: boolean;
}

interface Answered extends Wanted {
  now: PlacementResponse;
  ifEmpty: Decision;
}

export async function checkCapacity(
  clients: ProxmoxClients,
  api: ProxmoxApi,
  inventory: Inventory,
  subjects: Subject[],
): Promise<Finding[]> {
  const all = (await Promise.all(subjects.map((subject) => wantedBy(api, subject)))).flat();
  const wanted = all.toSorted((a, b) => Number(!!a.isSpare) - Number(!!b.isSpare));
  const requests = wanted.map(({ subject: { ref, pool }, spec }, index) => ({
    ...placementRequestOf(pool ? { ...ref, name: `${ref.name}/${index}` } : ref, spec, randomUUID()),
    // A build that is under way only delays these machines, so none is suspected of being theirs.
    suspects: [],
  }));
  const responses = await placeMachines(clients, {}, requests);
  const answered = requests.map((request, index): Answered => ({
    ...(wanted[index] as Wanted),
    now: responses[index] as PlacementResponse,
    ifEmpty: placeOnEmptyCluster(inventory, request),
  }));
  const room = subjects.flatMap((subject) => roomFindings(answered.filter((one) => one.subject === subject)));
  const ok: Finding = { check: 'capacity', level: 'ok', message: 'Each machine has a VM already, or room for one.' };
  return [...(room.length > 0 ? room : [ok]), ...(await checkImages(api, answered))];
}

async function wantedBy(api: ProxmoxApi, subject: Subject): Promise<Wanted[]> {
  const { ref, spec, pool } = subject;
  if (!pool) return [{ subject, spec }];
  const built = (await findPoolVms(api, ref, spec.cluster.name, pool.naming)).length;
  const missing = Math.max(0, pool.replicas - built);
  return Array.from({ length: missing || 1 }, (_, index) => {
    const hosts = pool.zones[(built + index) % pool.zones.length]?.hosts ?? spec.scheduling.hosts;
    return { subject, spec: { ...spec, scheduling: { ...spec.scheduling, hosts } }, isSpare: missing === 0 };
  });
}

const labelOf = ({ ref, pool }: Subject): string => (pool ? `pool/${ref.name}` : ref.name);

/** Members that share a cause would repeat it, so a pool gets its first problem alone. */
function roomFindings(answers: Answered[]): Finding[] {
  const findings = answers.flatMap((answer) =>
    objectionsTo(answer).map(([level, text]): Finding => ({
      check: 'capacity',
      level,
      message: `${labelOf(answer.subject)}: ${text}`,
    })),
  );
  const problem = findings.find(({ level }) => level === 'problem');
  return problem ? [problem] : [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}

function objectionsTo({ subject: { pool }, isSpare, now, ifEmpty }: Answered): [Finding['level'], string][] {
  if (now.kind === 'granted') return isSpare ? [] : now.warnings.map((warning) => ['warning', warning]);
  if (now.kind === 'refused' && !(isSpare && ['NoHostFits', 'NoVmidFree'].includes(now.reason)))
    return [['problem', now.message]];
  const reasons = ifEmpty.verdicts.map(({ reason }) => reason);
  // The storage for an image is the last thing asked of a host, and a clone needs none.
  if ('refusal' in ifEmpty && !reasons.includes('NoImportStorage')) {
    if (reasons.includes('HostUnavailable'))
      return [['skipped', 'No host that is online could hold it, and the others could not be checked.']];
    return [['problem', `It could not be built even on empty hosts. ${ifEmpty.refusal.message}`]];
  }
  const surges = !!pool && pool.replicas > 0 && Number.parseInt(String(pool.maxSurge)) > 0;
  if (now.kind !== 'refused' || !surges) return [];
  return [['warning', `It is built, but has no room for the extra member of a rollout. ${now.message}`]];
}

/** One finding for each image. A machine that is built needs its image again only when it is replaced. */
async function checkImages(api: ProxmoxApi, answers: Answered[]): Promise<Finding[]> {
  const check = imageChecker();
  const users = new Map<string, { level: Finding['level']; text: string; names: Set<string> }>();
  let available = 0;
  for (const { subject, spec, now, ifEmpty } of answers) {
    const image = resolve(spec);
    const isBuilt = now.kind === 'found';
    if (isBuilt && image && 'url' in image && image.url === UNKNOWN_IMAGE) continue;
    const placement =
      now.kind === 'granted' ? now.reservation.placement : 'placement' in ifEmpty ? ifEmpty.placement : undefined;
    if (now.kind !== 'granted' && image && !('url' in image)) continue;
    // What no host would take is a problem of room already.
    if (!placement) continue;
    const outcome = await check(api, image, placement);
    if (outcome.state === 'available') {
      available++;
      continue;
    }
    const level = outcome.state === 'unusable' && !isBuilt ? 'problem' : 'warning';
    const key = `${level} ${outcome.message}`;
    const names = (users.get(key)?.names ?? new Set<string>()).add(labelOf(subject));
    users.set(key, { level, text: outcome.message, names });
  }
  if (users.size === 0 && available > 0)
    return [{ check: 'images', level: 'ok', message: 'Each image is on its storage already, or its URL answers.' }];
  return [...users.values()].map(({ level, text, names }) => ({
    check: 'images',
    level,
    message: `${[...names].join(', ')}: ${text}`,
  }));
}
