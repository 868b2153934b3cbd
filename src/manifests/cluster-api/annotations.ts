import { RE2JS } from 're2js';
import type { z } from 'zod';
import type { AddressSlot } from '../../core/addresses/leases.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import type { Zone } from '../../core/pool/spec.ts';
import type { SchedulingRules } from '../../core/scheduler/rules.ts';
import { durationSeconds } from '../duration.ts';
import type { ManifestObject } from '../objects.ts';
import { didYouMean, type Report } from '../problems.ts';
import { compact, parseBoolean } from '../shape.ts';
import { IPAM_GROUP } from './kinds.ts';
import type { annotationsSchema } from './schemas/annotations.ts';

export type Annotations = z.infer<typeof annotationsSchema>;

const READERS: Record<string, (text: string, report: Report) => Annotations> = {
  'node.qemu-scheduler/regex': (text, report) => ({ nodeRegex: readPattern(text, report) }),
  'vmid.qemu-scheduler/regex': (text, report) => ({ vmidRegex: readPattern(text, report) }),
  'vmid.qemu-scheduler/range': (text, report) => ({ vmidRange: readRange(text, report) }),
  'slipway/spread': (text, report) => ({
    spread:
      (['soft', 'hard', 'none'] as const).find((mode) => mode === text) ??
      void report.problem('must be soft, hard or none.'),
  }),
  'slipway/spread-group': (text) => ({ spreadGroup: text }),
  'slipway/cpu-overcommit': (text, report) => ({ cpuOvercommit: readRatio(text, report) }),
  'slipway/memory-overcommit': (text, report) => ({ memoryOvercommit: readRatio(text, report) }),
  'slipway/disk-overcommit': (text, report) => ({ diskOvercommit: readRatio(text, report) }),
  'slipway/builds-per-storage': (text, report) => ({
    buildsPerStorage: /^[1-9]\d{0,3}$/.test(text) ? Number(text) : void report.problem('must be from 1 to 9999.'),
  }),
  'slipway/eject-seed': (text, report) => ({
    ejectSeed: parseBoolean(text) ?? void report.problem('must be "true" or "false".'),
  }),
  'slipway/zones': (text, report) => ({ zones: readZones(text, report) }),
  'slipway/drain-timeout': (text, report) => ({ drainTimeoutSeconds: readDuration(text, report) }),
  'slipway/boot-time': (text, report) => ({ bootSeconds: readDuration(text, report) }),
  'slipway/update': (text, report) => ({
    update:
      (['in-place', 'rolling'] as const).find((mode) => mode === text) ??
      void report.problem('must be in-place or rolling.'),
  }),
  'slipway/heal-after': (text, report) => {
    const seconds = readDuration(text, report);
    if (seconds === 0)
      report.problem('would heal at the first sign of trouble. Give a time such as 10m, or remove it.');
    return { healAfterSeconds: seconds };
  },
};

/** Controllers read or write these. They say nothing about the spec. */
const FOR_CONTROLLERS = ['slipway/retry', 'slipway/release', 'slipway/status-sequence'];

const OURS = /^slipway[./]|qemu-scheduler\//i;

/** Whether `readAnnotations` or its caller takes it, or else refuses it. */
export const isReadFromFiles = (key: string): boolean => OURS.test(key) && !FOR_CONTROLLERS.includes(key);

export const BOOTSTRAP_SECRET = 'slipway/bootstrap-secret';
export const NAMING = 'slipway/naming';
export const ROLE = 'slipway/role';
export const REQUIRE_KUBECONFIG = 'slipway/require-kubeconfig';
export const IP_POOL = /^slipway\/(ip6?)-pool(?:\.([1-9]\d?))?$/;

/** Unlike the others, these are not handed down from a cluster, and each is read by whatever may have it. */
const PLACES: Record<string, string> = {
  [BOOTSTRAP_SECRET]: 'a ProxmoxMachine in a file',
  [NAMING]: 'a MachineDeployment in a file',
  [ROLE]: 'a MachineDeployment in a file',
  [REQUIRE_KUBECONFIG]: 'a MachineDeployment in a file',
  'slipway/ip-pool': 'a ProxmoxMachine or a MachineDeployment',
  'slipway/ip6-pool': 'a ProxmoxMachine or a MachineDeployment',
  'slipway/from-file': 'a Secret in a file',
};

export const IP_POOLS = ['slipway/ip-pool', 'slipway/ip6-pool'];

/** One annotation, and where it stands. */
export interface Annotation {
  text: string;
  report: Report;
}

/** Annotations, and the report for the metadata that holds them. */
export type Metadata = [Record<string, string> | undefined, Report];

export const metadataOf = ({ annotations, report }: ManifestObject): Metadata => [annotations, report.at('metadata')];

/** Lays the annotations of several objects over each other. */
export function layer(...layers: Metadata[]): Map<string, Annotation> {
  const entries = layers.flatMap(([annotations = {}, report]) =>
    Object.entries(annotations).map(([key, text]): [string, Annotation] => [
      key,
      { text: text.trim(), report: report.at('annotations', key) },
    ]),
  );
  return new Map(entries.filter(([, { text }]) => text));
}

/** `report` is for the metadata that holds them. Results hold only what is set, so they can be laid over each other. The caller reads those of `own` itself. */
export function readAnnotations(
  annotations: Record<string, string> = {},
  report: Report,
  own: string[] = [],
): Annotations {
  const known = [...Object.keys(READERS), ...FOR_CONTROLLERS];
  const result: Annotations = {};
  for (const [key, text] of Object.entries(annotations)) {
    const at = report.at('annotations', key);
    const placed = IP_POOL.test(key) ? key.replace(/\.\d+$/, '') : key;
    if (known.includes(key)) {
      if (text.trim()) Object.assign(result, compact(READERS[key]?.(text.trim(), at) ?? {}));
    } else if (Object.hasOwn(PLACES, placed)) {
      if (!own.includes(placed)) at.problem(`has no meaning here. It goes on ${PLACES[placed]}.`);
    } else if (OURS.test(key) || didYouMean(key, known, '')) {
      const all = [...known, ...Object.keys(PLACES)];
      at.problem(`is not a known annotation. ${didYouMean(key, all, `The known ones are ${all.join(', ')}.`)}`);
    }
  }
  return result;
}

function readPattern(text: string, report: Report): string | undefined {
  if (text.length > 1000) return void report.problem('is longer than 1000 characters. Shorten it.');
  try {
    RE2JS.compile(text);
    return text;
  } catch (error) {
    const why = (error as Error).message.replace('error parsing regexp: ', '');
    return void report.problem(`is no regular expression: ${why}. Use RE2's syntax, such as ^pve[1-3]$.`);
  }
}

function readRange(text: string, report: Report): SchedulingRules['vmidRange'] {
  const [from = 0, to = 0] = /^(\d{1,9}) *- *(\d{1,9})$/.exec(text)?.slice(1).map(Number) ?? [];
  if (from >= 100 && from <= to) return { from, to };
  return void report.problem('must be two VMIDs from 100 to 999999999, the lower first, such as 200-299.');
}

function readRatio(text: string, report: Report): number | false | undefined {
  if (parseBoolean(text) === false) return false;
  if (/^\d{1,6}(\.\d+)?$/.test(text) && Number(text) > 0) return Number(text);
  return void report.problem('must be a ratio above 0, such as 1.5, or off.');
}

function readZones(text: string, report: Report): Zone[] | undefined {
  const parts = text.split(';').filter((part) => part.trim());
  if (parts.length === 0 || !parts.every((part) => /^\s*[\w.-]+\s*=\s*[\w.-]+(\s*,\s*[\w.-]+)*\s*$/.test(part))) {
    return void report.problem('must name zones and their hosts, such as a=pve1,pve2;b=pve3.');
  }
  const zones = parts.map((part) => {
    const [name = '', ...hosts] = part.split(/[=,]/).map((word) => word.trim());
    return { name, hosts };
  });
  const repeats = (words: string[]): boolean => new Set(words).size < words.length;
  if (!repeats(zones.map((zone) => zone.name)) && !repeats(zones.flatMap((zone) => zone.hosts))) return zones;
  return void report.problem('names a zone or a host twice. Give each zone once, and each host to one zone.');
}

/** A duration as Go writes it, in seconds. It is rounded up, since zero means no limit. */
export function readDuration(text: string, report: Report): number | undefined {
  if (!/^(0|(\d{1,9}(\.\d+)?(h|ms|m|s))+)$/.test(text)) {
    return void report.problem('must be a duration with its unit, such as 90s, 10m or 1h30m.');
  }
  return Math.ceil(durationSeconds(text));
}

// The annotations that take a network device's address from an IP pool.

const POOL = /^([A-Z]\w*)(?:\.([a-z\d.-]+))?\/([a-z\d][a-z\d.-]*)$/;

export interface PoolClaim extends AddressSlot {
  poolRef: { apiGroup: string; kind: string; name: string };
}

export function readPoolClaims(annotations: Map<string, Annotation>, vm: VmSpec): (PoolClaim & { report: Report })[] {
  const ipConfigs = [vm.network.ipConfig, ...vm.hardware.extraNetworkDevices.map(({ ipConfig }) => ipConfig ?? {})];
  return [...annotations].flatMap(([key, { text, report }]) => {
    const [, family, index = 0] = IP_POOL.exec(key) ?? [];
    if (!family) return [];
    const [nic, field] = [Number(index), family as AddressSlot['field']];
    const [, kind = '', apiGroup = IPAM_GROUP, name] = POOL.exec(text) ?? [];
    const ipConfig = ipConfigs[nic];
    if (!name) report.problem('must be a kind and a name, such as InClusterIPPool/nodes or Kind.example.com/nodes.');
    else if (!ipConfig) report.problem(`is for extra network device ${nic}, which the machine lacks. Add it.`);
    else if (ipConfig[field]) report.problem(`contradicts that device's ipConfig.${field}. Remove one.`);
    else return [{ nic, field, poolRef: { apiGroup, kind, name }, report }];
    return [];
  });
}
