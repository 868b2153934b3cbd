// The example alert rules, under Prometheus's own promtool.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { Metrics } from '../../../src/worker/metrics.ts';
import { environmentWith } from '../../support/debian-packages.ts';

const RULES = resolve('deploy/alerts.yaml');
const rules = parse(readFileSync(RULES, 'utf8')).groups.flatMap((group) => group.rules);

const pool = 'source="file",namespace="prod",name="web"';
/** For each alert, the series that set it off when they last for two hours. */
const CAUSES = {
  SlipwayDown: { 'slipway_state_readable{source="file"}': '0x120' },
  SlipwayHostOffline: { 'slipway_offline_host_machines{cluster="lab",host="pve1"}': '40x120' },
  SlipwayMachinesUnwell: { 'slipway_machines{namespace="prod",phase="Failed"}': '1x120' },
  SlipwayPoolHalted: { [`slipway_pool_status{${pool},phase="Halted",reason="NoHostFits"}`]: '1x120' },
  SlipwayDrainBlocked: { [`slipway_pool_status{${pool},phase="Rolling",reason="DrainBlocked"}`]: '1x120' },
  SlipwayPoolShort: {
    [`slipway_pool_members{${pool},state="wanted"}`]: '3x120',
    [`slipway_pool_members{${pool},state="available"}`]: '2x120',
  },
  SlipwayKubernetesHalted: { [`slipway_kubernetes_status{${pool},phase="Halted",reason="NoMajority"}`]: '1x120' },
  SlipwayBackupFailing: { [`slipway_backup_failing{${pool}}`]: '1x120' },
  SlipwayBackupOverdue: {
    [`slipway_backup_last_timestamp_seconds{${pool}}`]: '0x120',
    [`slipway_backup_interval_seconds{${pool}}`]: '1800x120',
  },
  SlipwayMaintenanceHalted: { [`slipway_maintenance_status{${pool},phase="Halted",reason="NoRoom"}`]: '1x120' },
  SlipwayWebhookFailing: { 'slipway_step_duration_seconds_count{step="postToWebhook",outcome="failed"}': '0+1x120' },
};

test('the rules use only metrics that exist', () => {
  const metrics = new Metrics();
  onTestFinished(() => metrics.close());
  metrics.describeSource({}, 'file');
  const used = rules.flatMap(({ expr }) => expr.match(/slipway_\w+/g)).map((name) => name.replace(/_count$/, ''));
  expect(used.filter((name) => !metrics.registry.getSingleMetric(name))).toEqual([]);
});

test('promtool accepts the rules, and each fires alone on its cause', async ({ skip }) => {
  const env = await environmentWith('prometheus', ['promtool', '--version']);
  skip(!env, 'it needs promtool');
  const folder = mkdtempSync(join(tmpdir(), 'slipway-alerts-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const tests = rules.map(({ alert }) => ({
    input_series: Object.entries({ 'slipway_state_readable{source="file"}': '1x120', ...CAUSES[alert] }).map(
      ([series, values]) => ({ series, values }),
    ),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: '2h',
        exp_samples: [{ labels: `{alertname="${alert}"}`, value: 1 }],
      },
    ],
  }));
  writeFileSync(
    join(folder, 'test.yaml'),
    stringify({ rule_files: [RULES], tests: tests.map((one) => ({ interval: '1m', ...one })) }),
  );
  for (const args of [
    ['check', 'rules', RULES],
    ['test', 'rules', join(folder, 'test.yaml')],
  ]) {
    const { status, stdout, stderr } = spawnSync('promtool', args, { env, encoding: 'utf8' });
    expect(status, stdout + stderr).toBe(0);
  }
});
