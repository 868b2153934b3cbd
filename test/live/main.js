// `npm run test:live`: runs the built command against the Proxmox that the environment names. See docs/versions.md.
/* global AbortController */
import { Belongings } from './belongings.js';
import { formatReport } from './report.js';
import { createRun, equip } from './run.js';
import { readSettings } from './settings.js';
import { adopt } from './steps/adopt.js';
import { cleanUp } from './steps/clean-up.js';
import { linkedClone, templateClone } from './steps/clones.js';
import { compare } from './steps/compare.js';
import { change, drain, power } from './steps/day-two.js';
import { deleteAll } from './steps/delete.js';
import { doctor } from './steps/doctor.js';
import { imageByUrl } from './steps/image.js';
import { killedWorker } from './steps/killed-worker.js';
import { orphanedCache, orphanedVm } from './steps/orphans.js';
import { poolRollout } from './steps/pool.js';
import { survey } from './steps/survey.js';
import { volume } from './steps/volume.js';

/** Each builds on those before it, and returns its detail or `{result, detail}`. */
const STEPS = {
  doctor,
  'image by URL': imageByUrl,
  change,
  power,
  drain,
  'template clone': templateClone,
  'linked clone': linkedClone,
  volume,
  'pool rollout': poolRollout,
  'killed worker': killedWorker,
  adopt,
  'orphans: a VM': orphanedVm,
  delete: deleteAll,
  'orphans: the cache': orphanedCache,
};

const rows = [];
const hasFailed = () => rows.some(({ result }) => result === 'FAILED');

async function record(step, work) {
  console.error(`${step} ...`);
  const began = performance.now();
  const outcome = await work().then(
    (value) => (typeof value === 'string' ? { result: 'passed', detail: value } : value),
    (error) => ({ result: 'FAILED', detail: error.message || String(error.code) }),
  );
  rows.push({ step, seconds: (performance.now() - began) / 1000, ...outcome });
}

/** Later signals change nothing: npm passes Ctrl-C on, so a single one arrives twice. */
function interruption() {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(name, () => {
      if (!controller.signal.aborted) console.error('Interrupted. Removing what the run made; please wait.');
      controller.abort(new Error(`Interrupted by ${name}.`));
    });
  }
  // A closed terminal or pipe must not end the clean-up.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  return controller.signal;
}

async function runAll(run, signal) {
  let facts;
  await record('connect', async () => {
    const found = await survey(equip(run, signal));
    facts = found.facts;
    run.belongings = new Belongings(run.name, run.image, found.before);
    return `VMs: ${found.before.vms.length}. Volumes: ${found.before.volumes.length}.`;
  });
  for (const [step, work] of Object.entries(STEPS)) {
    if (hasFailed()) rows.push({ step, result: 'not run', detail: '' });
    else await record(step, () => work(equip(run, signal)));
  }
  if (run.belongings) {
    await record('clean up', () => cleanUp(equip(run)));
    await record('nothing left', () => compare(equip(run)));
  }
  return facts;
}

const { settings, problems } = readSettings(process.env);
if (problems) {
  console.error(['test:live did not run. docs/versions.md describes its settings.', ...problems].join('\n  '));
  process.exit(1);
}

const signal = interruption();
const run = createRun(settings);
console.error(`This run's VMs are named ${run.name}-*, and its SLIPWAY_HOME is ${run.home.folder}.`);
const facts = await runAll(run, signal).finally(() => run.home.remove());
console.log(formatReport({ rows, facts, settings }));
process.exitCode = hasFailed() ? 1 : 0;
