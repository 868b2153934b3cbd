import { z } from 'zod';
import type { SchedulerSettings } from '../../core/scheduler/rules.ts';
import { readDocuments } from '../documents.ts';
import type { ObjectSet } from '../objects.ts';
import { check, createReport, formatLocation, type Checked, type Report } from '../problems.ts';
import { compact, isMapping, parseShape } from '../shape.ts';
import { CONFIG_MAP } from './kinds.ts';

const KEY = 'plugin-config.yaml';

const enable = z.boolean().optional();
const plain = z.strictObject({ enable, config: z.strictObject({}).optional() }).optional();
const ratio = z.number().positive().optional();
const overcommit = z.strictObject({ enable, config: z.strictObject({ ratio }).optional() }).optional();

export const pluginConfigSchema = z.strictObject({
  filters: z
    .strictObject({
      NodeName: plain,
      NodeRegex: plain,
      CPUOvercommit: overcommit,
      MemoryOvercommit: overcommit,
      DiskOvercommit: overcommit,
    })
    .default({}),
  scores: z.strictObject({ NodeResource: plain, Random: plain }).default({}),
  vmids: z.strictObject({ Range: plain, Regex: plain }).default({}),
});

/** Reads CAPPX's scheduler plugin config. Plugins that it does not list stay unset. */
export function parsePluginConfig(content: string | Uint8Array, file: string): Checked<SchedulerSettings> {
  return check((_, findings) => {
    const { documents, problems } = readDocuments(Buffer.from(content), file);
    findings.problems.push(...problems);
    const [document, second] = documents;
    if (second) createReport(findings, second.locate).problem('is a second document. Merge it into the first.');
    return document ? readSettings(document.value, createReport(findings, document.locate, document.spell)) : {};
  });
}

function readSettings(value: unknown, report: Report): SchedulerSettings | undefined {
  const config = parseShape(pluginConfigSchema, value, report);
  if (!config) return undefined;
  const { filters, scores, vmids } = config;
  if (scores.Random?.enable) report.at('scores', 'Random').note('has no effect, as in CAPPX.');
  const cpu = isOn(filters.CPUOvercommit, report.at('filters', 'CPUOvercommit'));
  const memory = isOn(filters.MemoryOvercommit, report.at('filters', 'MemoryOvercommit'));
  const disk = isOn(filters.DiskOvercommit, report.at('filters', 'DiskOvercommit'));
  return compact({
    nodeName: isOn(filters.NodeName, report.at('filters', 'NodeName')),
    nodeRegex: isOn(filters.NodeRegex, report.at('filters', 'NodeRegex')),
    cpuOvercommit: cpu && (filters.CPUOvercommit?.config?.ratio ?? 4),
    memoryOvercommit: memory && (filters.MemoryOvercommit?.config?.ratio ?? 1),
    diskOvercommit: disk && (filters.DiskOvercommit?.config?.ratio ?? 2),
    nodeResource: isOn(scores.NodeResource, report.at('scores', 'NodeResource')),
    vmidRange: isOn(vmids.Range, report.at('vmids', 'Range')),
    vmidRegex: isOn(vmids.Regex, report.at('vmids', 'Regex')),
  });
}

function isOn(plugin: { enable?: boolean } | undefined, report: Report): boolean | undefined {
  const listed = plugin !== undefined || report.spelling() !== undefined;
  if (!listed || plugin?.enable !== undefined) return plugin?.enable;
  report.note('is off, as in CAPPX, because it is listed without "enable: true".');
  return false;
}

/** The settings of the ConfigMap that holds a plugin config, if the files have one. They apply to every cluster. */
export function readPluginConfigMap(objects: ObjectSet): SchedulerSettings {
  const holders = objects.all(CONFIG_MAP).flatMap(({ name, value, report }) => {
    const { apiVersion, kind, metadata, status, data, ...rest } = value;
    const { [KEY]: text, ...otherData } = isMapping(data) ? data : {};
    if (text === undefined) {
      report.note(`ConfigMap "${name}" is skipped: it holds no ${KEY}.`);
      return [];
    }
    const unread = `has no effect: from a ConfigMap, Slipway reads only ${KEY} under data.`;
    for (const key of Object.keys(rest)) report.at(key).note(unread);
    for (const key of Object.keys(otherData)) report.at('data', key).note(unread);
    return [{ text, report: report.at('data', KEY) }];
  });
  const [first, ...others] = holders;
  if (!first) return {};
  for (const { report } of others) report.problem(`is also at ${formatLocation(first.report.location())}. Keep one.`);
  const { value, problems, notes } = parsePluginConfig(parseShape(z.string(), first.text, first.report) ?? '', KEY);
  const at = (field: string): Report => first.report.at(...field.split('.').filter(Boolean));
  for (const { field, line, message } of problems) at(field).problem(`(its line ${line}) ${message}`);
  for (const { field, message } of notes) at(field).note(message);
  return value ?? {};
}
