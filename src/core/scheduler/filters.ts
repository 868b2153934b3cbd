import type { RE2JS } from 're2js';
import type { Host } from './inventory.ts';
import { amount, listOf, type Objection } from './objection.ts';
import type { SchedulingRequest } from './placement.ts';
import type { Settings } from './settings.ts';
import type { HostUsage } from './usage.ts';

/** A request, with its settings resolved and only the rules that are in force. */
export interface Need extends SchedulingRequest {
  settings: Settings;
  nodePattern?: RE2JS;
}

type Filter = (host: Host, need: Need, used: HostUsage) => Objection | undefined;

const pinned: Filter = ({ name }, { rules: { node } }) =>
  node === undefined || node === name
    ? undefined
    : { reason: 'NotPinnedHost', detail: `${name} is not ${node}, which spec.node names` };

const matchesRegex: Filter = ({ name }, { nodePattern }) =>
  !nodePattern || nodePattern.test(name)
    ? undefined
    : { reason: 'RegexMismatch', detail: `${name} does not match ${nodePattern.pattern()}` };

const inZone: Filter = ({ name }, { rules: { hosts } }) =>
  !hosts || hosts.includes(name)
    ? undefined
    : { reason: 'OutsideZone', detail: `${name} is outside the failure domain (${listOf(hosts)})` };

const reachesVolumes: Filter = ({ name }, { reaches = [] }) => {
  const { volume, where } = reaches.find(({ hosts }) => !hosts.includes(name)) ?? {};
  if (!volume) return undefined;
  return { reason: 'VolumeElsewhere', detail: `${name} cannot reach the volume ${volume}, which is on ${where}` };
};

const available: Filter = ({ name, unavailable }) =>
  unavailable === undefined
    ? undefined
    : { reason: 'HostUnavailable', detail: `${name} is unavailable (${unavailable.replace(/\.$/, '')})` };

/** A VM that is there may still grow. */
const open: Filter = ({ name, cordoned, maintenance }, { existing }) => {
  if (existing?.to === 'grow') return undefined;
  if (cordoned) return { reason: 'Cordoned', detail: `${name} is cordoned` };
  return maintenance ? { reason: 'InMaintenance', detail: `${name} is in maintenance mode` } : undefined;
};

const notBarred: Filter = ({ name }, { existing }) => {
  const barred = existing?.barred?.find(({ host }) => host === name);
  return barred && { reason: barred.reason, detail: barred.detail };
};

/** Whatever the overcommit, Proxmox refuses to start a VM with more vCPUs than its host has threads. */
const enoughThreads: Filter = ({ name, cpus }, { demand }) =>
  demand.cpus <= cpus
    ? undefined
    : { reason: 'TooFewThreads', detail: `${name} has ${cpus} threads, too few to start ${demand.cpus} vCPUs` };

const hasBridges: Filter = ({ name, bridges }, { demand }) => {
  const missing = bridges && demand.bridges.find((bridge) => !bridges.includes(bridge));
  if (!missing) return undefined;
  return { reason: 'MissingBridge', detail: `${name} has no bridge ${missing} (it has ${listOf(bridges)})` };
};

const enoughPci: Filter = ({ name, pciMappings }, { demand }, used) => {
  if (!pciMappings) return undefined;
  for (const mapping of demand.pciMappings) {
    const fitted = Object.hasOwn(pciMappings, mapping) ? (pciMappings[mapping] ?? 0) : 0;
    const free = Math.max(0, fitted - used.pciDevices.of(mapping));
    const needed = demand.pciMappings.filter((each) => each === mapping).length;
    if (needed <= free) continue;
    const detail = `${name} has ${free} of ${fitted} devices of PCI mapping ${mapping} free, needs ${needed}`;
    return { reason: 'InsufficientPci', detail };
  }
  return undefined;
};

const enoughMemory: Filter = ({ name, memoryBytes }, { demand, settings: { memoryOvercommit: ratio } }, used) => {
  if (ratio === false) return undefined;
  const free = memoryBytes * ratio - used.memoryBytes;
  if (demand.memoryBytes <= free) return undefined;
  const sum = `${amount(used.memoryBytes)} promised of ${amount(memoryBytes)} × ${ratio}`;
  const detail = `${name} has ${amount(free)} of memory free (${sum}), needs ${amount(demand.memoryBytes, Math.ceil)}`;
  return { reason: 'InsufficientMemory', detail };
};

const enoughCpu: Filter = ({ name, cpus }, { demand, settings: { cpuOvercommit: ratio } }, used) => {
  if (ratio === false) return undefined;
  const free = Math.max(0, Math.floor(cpus * ratio - used.cpus));
  if (demand.cpus <= free) return undefined;
  const sum = `${used.cpus} promised of ${cpus} threads × ${ratio}`;
  return { reason: 'InsufficientCpu', detail: `${name} has ${free} vCPUs free (${sum}), needs ${demand.cpus}` };
};

const keepsSpread: Filter = ({ name }, { rules: { spread }, groupTag }, used) => {
  const members = used.tags.of(groupTag);
  if (!spread?.hard || members === 0) return undefined;
  return { reason: 'SpreadViolated', detail: `${name} already has ${members} of group ${spread.group}` };
};

/** The manifest's own rules first, then what no waiting cures, then capacity. */
const FILTERS = [
  pinned,
  matchesRegex,
  inZone,
  available,
  reachesVolumes,
  open,
  notBarred,
  enoughThreads,
  hasBridges,
  keepsSpread,
  enoughPci,
  enoughMemory,
  enoughCpu,
];

export const firstObjection: Filter = (host, need, used) => {
  for (const filter of FILTERS) {
    const objection = filter(host, need, used);
    if (objection) return objection;
  }
  return undefined;
};
