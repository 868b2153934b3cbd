// What workflows tell each other of machines, pools and places.
import { z } from 'zod';
import type { AttemptStatus, Observation } from '../attempt.ts';
import type { Hold, PlacementRequest } from '../ledger.ts';
import type { Address, Claim, FileRef, MachineStatus, VmFacts } from '../machine.ts';
import type { PoolStatus } from '../pool.ts';
import type { Explained, Reason } from '../reasons.ts';
import type { CloneSource, Demand, HostVerdict, Placement, Quarantine, Reservation } from '../scheduling.ts';
import { flag, number, numbers, strict, text, texts } from './check.ts';
import { connection, fileStorage, resolvedImage, schedulingRules } from './spec.ts';

/** Any code will do, since a later release has more. */
const reason = text as z.ZodType<Reason>;
const phase = z.enum(['Pending', 'Scheduling', 'Provisioning', 'Running', 'Stopped', 'Unknown', 'Failed', 'Deleting']);

const explained = strict<Explained>({ reason, message: text });

export const machineStatus = strict<MachineStatus>({
  ...{ phase, reason: reason.nullable(), message: text.nullable(), cluster: text, pool: text.nullable() },
  ...{ host: text.nullable(), vmid: number.nullable(), storage: text.nullable(), providerID: text.nullable() },
  addresses: z.array(strict<Address>({ type: z.enum(['Hostname', 'InternalIP']), address: text })),
  ...{ attempt: number, warnings: texts, specDigest: text, built: flag, since: number, adopted: flag.optional() },
});

export const vmFacts = strict<VmFacts>({ clusterId: text, protected: flag, keepsTag: flag });

export const poolStatus = strict<PoolStatus>({
  phase: z.enum(['Pending', 'Scaling', 'Rolling', 'Ready', 'Halted', 'Deleting']),
  ...{ reason: text.nullable(), message: text.nullable(), cluster: text, owner: text.nullable(), warnings: texts },
  ...{ replicas: number, current: number, updated: number, available: number, addressed: number },
  ...{ specDigest: text, attempt: number },
});

const cloneSource = strict<CloneSource>({
  ...{ vmid: number, host: text, storage: text, shared: flag },
  ...{ linkable: flag.optional(), scsiSlots: numbers.optional() },
});

export const placement = strict<Placement>({
  ...{ host: text, vmid: number, storage: text, shared: flag, storageType: text },
  ...{ isoStorage: text, isoShared: flag.optional(), cloneSource: cloneSource.optional(), movesDisks: flag.optional() },
  importStorage: z.strictObject({ name: text, shared: flag }).optional(),
});

const files = z.array(strict<FileRef>({ host: text, volid: text }));

export const claim = strict<Claim>({
  ...{ uuid: text, clusterId: text.optional(), placement, ledger: text.optional(), seeds: files, disks: files },
  stage: z.enum(['reserved', 'sent', 'seen', 'void']),
  ...{ imageBytes: number.optional(), notAfter: number.optional(), adopted: flag.optional(), macs: texts.optional() },
});

export const attemptStatus = strict<AttemptStatus>({
  ...{ machineUuid: text, sequence: number.optional(), phase, reason, message: text, warnings: texts },
  ...{ claim: claim.optional(), image: resolvedImage.optional() },
  verdicts: z
    .array(strict<HostVerdict>({ host: text, reason: text, detail: text, score: number.optional() }))
    .optional(),
});

export const observation = strict<Observation>({
  ...{ attempt: number, host: text, why: explained.optional(), clusterId: text.optional(), untagged: flag.optional() },
  phase: z.enum(['Running', 'Stopped', 'Unknown', 'Failed']),
});

const demand = strict<Demand>({
  ...{ cpus: number, memoryBytes: number, diskBytes: number, bridges: texts, pciMappings: texts },
  otherDisks: z.array(z.strictObject({ storage: text, bytes: number })),
});

export const placementRequest = strict<PlacementRequest>({
  ...{ machine: text, connection, clusterId: text.optional(), demand, rules: schedulingRules, fileStorage },
  identity: z.strictObject({ uuid: text, name: text, tag: text }),
  ...{ pool: text.optional(), template: z.union([number, text]).optional(), groupTag: text.optional() },
  ...{ avoidVmids: numbers, suspects: numbers.optional(), adopt: flag.optional() },
});

export const hold = strict<Hold>({
  ...{ id: text, replyTo: text, buildsPerStorage: number },
  reservation: strict<Reservation>({ machine: text, placement, demand, groupTag: text.optional() }),
  state: z.enum(['reserved', 'wantsSlot', 'hasSlot', 'built']),
});

export const quarantine = strict<Quarantine>({ vmid: number, until: number });
