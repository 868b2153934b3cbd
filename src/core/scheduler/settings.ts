import type { SchedulerSettings, SchedulingRules } from './rules.ts';

export type Settings = Required<SchedulerSettings>;

export const DEFAULT_CPU_OVERCOMMIT = 4;

const BUILT_IN: Settings = {
  nodeName: true,
  nodeRegex: true,
  nodeResource: true,
  vmidRange: true,
  vmidRegex: true,
  cpuOvercommit: DEFAULT_CPU_OVERCOMMIT,
  memoryOvercommit: 1,
  diskOvercommit: 2,
  buildsPerStorage: 4,
};

/** The rules that a plugin config can turn off, in the words of the manifest and of that config. */
const SWITCHES = [
  { rule: 'node', setting: 'nodeName', field: 'spec.node', plugin: 'NodeName' },
  { rule: 'nodeRegex', setting: 'nodeRegex', field: 'node.qemu-scheduler/regex', plugin: 'NodeRegex' },
  { rule: 'vmidRange', setting: 'vmidRange', field: 'vmid.qemu-scheduler/range', plugin: 'Range' },
  { rule: 'vmidRegex', setting: 'vmidRegex', field: 'vmid.qemu-scheduler/regex', plugin: 'Regex' },
] as const;

/** A machine's own settings over the worker's, its rules less those that are turned off, and a warning for each. */
export function applySettings(
  rules: SchedulingRules,
  defaults: SchedulerSettings,
): { rules: SchedulingRules; settings: Settings; warnings: string[] } {
  const settings = { ...BUILT_IN, ...definedOnly(defaults), ...definedOnly(rules.settings ?? {}) };
  const off = SWITCHES.filter(({ rule, setting }) => rules[rule] !== undefined && !settings[setting]);
  const inForce = { ...rules };
  for (const { rule } of off) delete inForce[rule];
  const warnings = off.map(
    ({ field, plugin }) => `${field} is ignored, because the plugin config turns ${plugin} off.`,
  );
  return { rules: inForce, settings, warnings };
}

const definedOnly = (settings: SchedulerSettings): SchedulerSettings =>
  Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
