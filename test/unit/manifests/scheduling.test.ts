import { describe, expect, test } from 'vitest';
import { parsePluginConfig } from '../../../src/manifests/cluster-api/plugin-config.ts';
import { formatProblem } from '../../../src/manifests/problems.ts';
import { accepted, cluster, credentials, machine, object, refusal, specOf, withCluster } from './files.ts';

const annotated = (annotations, labels = {}) => ({ name: 'web', annotations, labels });

describe('annotations', () => {
  test.each([
    ['node.qemu-scheduler/regex', '^pve[12]$', { nodeRegex: '^pve[12]$' }],
    ['vmid.qemu-scheduler/regex', '^2\\d\\d$', { vmidRegex: '^2\\d\\d$' }],
    ['vmid.qemu-scheduler/range', '200 - 299', { vmidRange: { from: 200, to: 299 } }],
    ['slipway/spread', 'hard', { spread: { group: 'default/lab', hard: true } }],
    ['slipway/spread-group', 'db', { spread: { group: 'default/lab/db', hard: false } }],
    ['slipway/cpu-overcommit', 1.5, { settings: { cpuOvercommit: 1.5 } }],
    ['slipway/memory-overcommit', 'off', { settings: { memoryOvercommit: false } }],
    ['slipway/builds-per-storage', '2', { settings: { buildsPerStorage: 2 } }],
    ['slipway/retry', '2026-01-01T00:00:00Z', {}],
    ['slipway/status-sequence', '17', {}],
    ['node.qemu-scheduler/regex', '', {}],
    ['example.com/owner', 'ops', {}],
  ])('%s: %j', (key, value, want) => {
    expect(specOf({}, annotated({ [key]: value })).scheduling).toEqual(want);
  });

  test('slipway/eject-seed', () => {
    expect(specOf({}, annotated({ 'slipway/eject-seed': true })).ejectSeed).toBe(true);
    expect(specOf({}, annotated({ 'slipway/eject-seed': 'false' })).ejectSeed).toBe(false);
  });

  test.each([
    ['node.qemu-scheduler/regex', 'pve[', 'is no regular expression: missing closing ]'],
    ['vmid.qemu-scheduler/regex', '(?=2)', 'is no regular expression'],
    ['vmid.qemu-scheduler/range', '200', 'must be two VMIDs'],
    ['vmid.qemu-scheduler/range', '299-200', 'must be two VMIDs'],
    ['vmid.qemu-scheduler/range', '1-200', 'must be two VMIDs'],
    ['slipway/spread', 'strict', 'must be soft, hard or none'],
    ['slipway/cpu-overcommit', '1,5', 'must be a ratio above 0'],
    ['slipway/memory-overcommit', '0', 'must be a ratio above 0'],
    ['slipway/builds-per-storage', '0', 'must be from 1'],
    ['slipway/eject-seed', 'later', 'must be "true" or "false"'],
    ['slipway/zones', 'pve1,pve2', 'must name zones and their hosts'],
    ['slipway/zones', 'a=pve1;b=pve1', 'names a zone or a host twice'],
    ['slipway/drain-timeout', '10', 'must be a duration with its unit'],
    ['slipway/spred', 'hard', 'is not a known annotation. Did you mean "slipway/spread"?'],
    ['node.qemu-schedular/regex', 'a', 'is not a known annotation. Did you mean "node.qemu-scheduler/regex"?'],
  ])('refuses %s: %j', (key, value, want) => {
    expect(refusal(withCluster(machine({}, annotated({ [key]: value }))))).toContain(`annotations["${key}"]: ${want}`);
  });

  test("a machine's own win over its cluster's", () => {
    const ratios = { 'slipway/cpu-overcommit': '2', 'slipway/memory-overcommit': '2' };
    const own = machine({}, annotated({ 'slipway/cpu-overcommit': '3' }));
    const { machines } = accepted([credentials, cluster({}, { name: 'lab', annotations: ratios }), own]);
    expect(machines[0].spec.scheduling.settings).toEqual({ cpuOvercommit: 3, memoryOvercommit: 2 });
  });

  test.each(['', 'true', null])('a control plane, labelled %j, is spread unless told otherwise', (value) => {
    const labels = { 'cluster.x-k8s.io/control-plane': value };
    const spreadOf = (annotations) => specOf({}, annotated(annotations, labels)).scheduling.spread;
    expect(spreadOf({})).toEqual({ group: 'default/lab/control-plane', hard: false });
    expect(spreadOf({ 'slipway/spread': 'none' })).toBeUndefined();
  });
});

describe('the plugin config', () => {
  const shipped = 'filters:\n  CPUOvercommit:\n    enable: false\n  MemoryOvercommit:\n    enable: false\n';
  const configMap = (text) => object('v1', 'ConfigMap', 'scheduler', { data: { 'plugin-config.yaml': text } });

  test.each([
    ['', {}],
    [shipped, { cpuOvercommit: false, memoryOvercommit: false }],
    [
      'filters: {CPUOvercommit: {enable: true}, MemoryOvercommit: {enable: true}}',
      { cpuOvercommit: 4, memoryOvercommit: 1 },
    ],
    ['filters: {CPUOvercommit: {enable: true, config: {ratio: 2.0}}}', { cpuOvercommit: 2 }],
    ['filters: {DiskOvercommit: {enable: true, config: {ratio: 3}}}', { diskOvercommit: 3 }],
    ['filters: {NodeName: {enable: no}, NodeRegex: {enable: yes}}', { nodeName: false, nodeRegex: true }],
    ['scores: {NodeResource: {enable: false}}', { nodeResource: false }],
    ['vmids: {Range: {enable: false}, Regex: {enable: true}}', { vmidRange: false, vmidRegex: true }],
  ])('reads %j', (text, value) => {
    expect(parsePluginConfig(text, 'plugins.yaml')).toEqual({ value, problems: [], notes: [] });
  });

  test.each(['', ' {}'])('a plugin that is listed without "enable" is off, with a note (%#)', (body) => {
    const { value, notes } = parsePluginConfig(`vmids:\n  Range:${body}\n`, 'plugins.yaml');
    expect(value).toEqual({ vmidRange: false });
    expect(notes.map(formatProblem)).toEqual([expect.stringContaining('plugins.yaml:2: vmids.Range: is off')]);
  });

  test('a misspelt plugin gives a problem and no settings', () => {
    const { value, problems } = parsePluginConfig('filters:\n  CpuOvercommit: {enable: false}', 'plugins.yaml');
    expect(value).toBeUndefined();
    expect(problems.map(formatProblem)).toEqual([
      'plugins.yaml:2: filters.CpuOvercommit: is not a known field. Did you mean "CPUOvercommit"?',
    ]);
  });

  test('applies from a ConfigMap among the files, below annotations', () => {
    const files = withCluster(configMap(shipped), machine({}, annotated({ 'slipway/cpu-overcommit': '8' })));
    expect(accepted(files).machines[0].spec.scheduling.settings).toEqual({ cpuOvercommit: 8, memoryOvercommit: false });
  });

  test('a fault in that ConfigMap names both lines', () => {
    expect(refusal([configMap('vmids: {}\nfilter: {}\n')])).toBe(
      'a.yaml:6: data["plugin-config.yaml"].filter: (its line 2) is not a known field. Did you mean "filters"?',
    );
  });
});
