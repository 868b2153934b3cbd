// Prints the table of docs/benchmark.md. Usage: npm run bench -- [--quick] [--replicas N] [PART...]
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { EVENT_SEARCHES } from './events.js';
import { poolLife, verdicts } from './limits.js';
import { withBuildOf } from './rig.js';
import {
  amongEvents,
  atSize,
  baseline,
  batch,
  diffAndDelete,
  drain,
  limitOf,
  maintain,
  oneMachine,
  scheduler,
  startUp,
  throughServer,
} from './runs.js';

const { values, positionals } = parseArgs({
  options: { quick: { type: 'boolean' }, replicas: { type: 'string' } },
  allowPositionals: true,
});

const LIFELIKE = { download: 20, import: 20, clone: 1, start: 2, resize: 0.1, migrate: 20, reboot: 60 };
const FULL = {
  seconds: LIFELIKE,
  hosts: 10,
  count: 200,
  guests: 300,
  sizes: [100, 1000],
  idleSeconds: 60,
  repeats: 11,
  drained: 40,
  maintained: { hosts: 5, count: 40 },
  widest: { hosts: 200, guests: 10_000, count: 70 },
  replicas: Number(values.replicas ?? 5000),
};
/** Shows only that the benchmark works: with tasks this short, fixed costs outweigh all else. */
const QUICK = {
  seconds: { download: 0.3, import: 0.3, clone: 0.1, start: 0.1, resize: 0.1, migrate: 0.3, reboot: 0.3 },
  ...{ hosts: 2, count: 4, guests: 30, sizes: [1, 4], idleSeconds: 1, repeats: 1 },
  ...{ drained: 2, maintained: { hosts: 3, count: 3 }, widest: { hosts: 3, guests: 30, count: 2 }, replicas: 2 },
};
const { seconds, hosts, count, guests, sizes, idleSeconds, repeats, drained, maintained, widest, replicas } =
  values.quick ? QUICK : FULL;
const cluster = { hosts, guests, seconds };
const DEFAULT_WIDTH = 10;
const MIGRATIONS_AT_ONCE = 4;
const RELEASE = { version: '0.2.0', commit: 'fb5ce8c' };
const OTHER_WIDTHS = values.quick ? [] : [40, 50, 80, 200];

const s = (value) => `${value.toFixed(value < 1 ? 3 : 1)} s`;

function row(work, ours, against, figure, target, unit = ' ×') {
  const shown = `${Number.isInteger(figure) ? figure : figure.toFixed(2)}${unit}`;
  const verdict = values.quick ? '-' : figure <= target ? 'met' : '**missed**';
  console.log(`| ${work} | ${ours} | ${against} | ${shown} | ${target}${unit} | ${verdict} |`);
}

const versus = (work, ours, name, theirs, target) => row(work, s(ours), `${name} ${s(theirs)}`, ours / theirs, target);

const PARTS = {
  async one() {
    const single = { ...cluster, hosts: 1, guests: 0 };
    const ours = await oneMachine(single, Math.min(repeats, 3));
    const { create } = await baseline(single, 1, 1, { warm: true });
    const limit = limitOf(single, 1, { download: false });
    row('1 machine', s(ours), `limit ${s(limit)} (baseline ${s(create.seconds)})`, ours / limit, 1.05);
  },

  async batch() {
    // This one takes many minutes and is nearly idle, so it runs beside the others.
    const narrowRun = baseline(cluster, count, DEFAULT_WIDTH);
    const wider = await Promise.all(OTHER_WIDTHS.map((width) => baseline(cluster, count, width)));
    const ours = await batch(cluster, count, { afterwards: diffAndDelete });
    const linked = await batch(cluster, count, { image: { cache: 'template' } });
    const crowded = await batch({ ...cluster, guests: 10 * guests }, count);
    const released = values.quick
      ? undefined
      : await withBuildOf(RELEASE.commit, (project) => batch({ ...cluster, project }, count));
    const narrow = await narrowRun;
    const [best] = [narrow, ...wider].sort((a, b) => a.create.seconds - b.create.seconds);

    const [work, atBest] = [`${count} machines`, `baseline, ${best.width} wide,`];
    const limit = limitOf(cluster, count);
    versus(work, ours.seconds, 'limit', limit, 1.1);
    const both = `${atBest} ${s(best.create.seconds)} (${DEFAULT_WIDTH} wide ${s(narrow.create.seconds)})`;
    row(work, s(ours.seconds), both, ours.seconds / best.create.seconds, 1.05);
    const linkedLimit = `limit ${s(limitOf(cluster, count, { template: true }))}`;
    row(
      `${work}, \`cache: template\``,
      s(linked.seconds),
      `${atBest} ${s(best.create.seconds)} (${linkedLimit})`,
      linked.seconds / best.create.seconds,
      0.6,
    );
    if (released)
      versus('CPU for one machine', ours.cpuSeconds / count, RELEASE.version, released.cpuSeconds / count, 1.25);
    row(`\`diff\` of ${count} unchanged machines`, '', '', ours.diffSeconds, 3, ' s');
    row('calls of that `diff`, per machine', '', '', ours.diffCalls / count, 1, '');
    versus(`deleting ${count}`, ours.removeSeconds, `baseline, ${DEFAULT_WIDTH} wide,`, narrow.remove.seconds, 0.5);
    const each = (total) => (total / count).toFixed(1);
    row(
      'calls per machine, besides polls',
      each(ours.calls),
      `baseline ${each(best.create.calls)}`,
      ours.calls / count,
      12,
      '',
    );
    row(
      'polls per machine',
      each(ours.polls),
      `baseline ${each(narrow.create.polls)}`,
      ours.polls / narrow.create.polls,
      1,
    );
    row(
      `calls per machine, among ${10 * guests} guests`,
      each(crowded.calls),
      `${each(ours.calls)} among ${guests}`,
      Number(each(crowded.calls)) / Number(each(ours.calls)),
      1,
    );
  },

  async drain() {
    const limit = Math.ceil(drained / MIGRATIONS_AT_ONCE) * seconds.migrate;
    versus(`draining ${drained} machines`, await drain(cluster, drained), 'limit', limit, 1.15);
  },

  async maintain() {
    const { hosts, count } = maintained;
    const { taken, perHost } = await maintain({ hosts, seconds }, count);
    const limitFor = (machines) => 2 * Math.ceil(machines / MIGRATIONS_AT_ONCE) * seconds.migrate + seconds.reboot;
    const limit = perHost.reduce((sum, machines) => sum + limitFor(machines), 0);
    versus(`maintaining ${hosts} hosts with ${count} machines`, taken, 'limit', limit, 1.15);
  },

  async wide() {
    const work = `verdicts for ${widest.count} machines, among ${widest.hosts} hosts and ${widest.guests} guests`;
    row(work, '', '', await verdicts(widest, widest.count), 30, ' s');
  },

  async size() {
    const [few, many] = sizes;
    const small = await atSize(hosts, few, { repeats });
    const large = await atSize(hosts, many, { repeats, idleSeconds });
    const [placeFew, placeMany] = await scheduler(hosts, sizes);
    const each = (total, size) => `${Number(((1000 * total) / size).toPrecision(3))} ms`;
    for (const [name, a, b] of [
      ['`apply`', small.apply, large.apply],
      ['`get`', small.get, large.get],
      ['the scheduler', placeFew, placeMany],
    ]) {
      row(`${name}, per machine of ${many}`, each(b, many), `${each(a, few)} of ${few}`, b / many / (a / few), 1.3);
    }
    versus(`\`get\` of ${few}`, small.get, 'bare script', small.bareList, 1.3);
    versus(`\`get\` of ${many}`, large.get, 'bare script', large.bareList, 1.3);
    const { callsPerSecond, newEvents, megabytes } = large.idle;
    row(`${many} idle: Proxmox calls a second`, '', '', callsPerSecond, 1, '');
    row(`${many} idle: new history events`, '', '', newEvents, 0, '');
    row(`${many} idle: the worker's memory`, '', '', Math.round(megabytes), 600, ' MB');
  },

  async server() {
    const many = sizes.at(-1);
    const { localGet, get, localDiff, diff } = await throughServer(hosts, many, count, repeats);
    versus(`\`get\` of ${many}, through the server`, get, 'local', localGet, 1.3);
    versus(`\`diff\` of ${count}, through the server`, diff, 'local', localDiff, 1.3);
  },

  async events() {
    const count = values.quick ? 100 : 100_000;
    for (const [index, taken] of (await amongEvents(count, repeats)).entries())
      row(`\`events ${EVENT_SEARCHES[index].join(' ')}\` among ${count}, through the server`, '', '', taken, 1, ' s');
  },

  async help() {
    const [help, empty] = await startUp(repeats);
    versus('`slipway --help`', help, 'empty Node', empty, 3);
  },

  async pool() {
    const report = (work, taken) => console.log(`| ${work} a pool of ${replicas} | ${s(taken)} | | | | |`);
    const megabytes = await poolLife(hosts, replicas, report);
    row("the worker's greatest memory meanwhile", '', '', Math.round(megabytes), 1000, ' MB');
  },
};

const unknown = positionals.filter((name) => !(name in PARTS));
if (unknown.length > 0) {
  console.error(`There is no part ${unknown.join(', ')}. Use any of: ${Object.keys(PARTS).join(', ')}.`);
  process.exit(2);
}
console.log(
  `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}\n`,
);
console.log('| Work | Slipway | Against | Result | At most | |\n| --- | --- | --- | --- | --- | --- |');
// The pool takes hours, so it runs only by name.
const usual = Object.keys(PARTS).filter((name) => values.quick || name !== 'pool');
for (const name of positionals.length > 0 ? positionals : usual) await PARTS[name]();
