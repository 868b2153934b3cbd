// Runs the system tests, and keeps a few of their histories that between them show all that any of them did.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { brotliCompressSync } from 'node:zlib';

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const file = `test/histories/${version}.json.br`;
if (existsSync(file)) {
  console.error(`${file} exists, and a release's histories never change. Raise the version in package.json.`);
  process.exit(1);
}

const folder = mkdtempSync(join(tmpdir(), 'slipway-histories-'));
const env = { ...process.env, SLIPWAY_SAVE_HISTORIES: folder };
const tests = ['vitest', 'run', '--project', 'system', '--project', 'matrix', '--exclude', '**/replay.test.ts'];
const { status } = spawnSync('npx', tests, { env, stdio: 'inherit' });

// Some tests start workflows of types that are not ours.
const ours = await import('../dist/workflows/index.js');
const runs = readdirSync(folder).flatMap((name) => {
  const run = JSON.parse(readFileSync(join(folder, name), 'utf8'));
  return run.type in ours ? { name, length: run.history.events.length, traits: traitsOf(run) } : [];
});
const kept = cover(runs).map(({ name }) => JSON.parse(readFileSync(join(folder, name), 'utf8')));
mkdirSync('test/histories', { recursive: true });
writeFileSync(file, brotliCompressSync(JSON.stringify(kept)), { flag: 'wx' });
rmSync(folder, { recursive: true });
console.log(`Kept ${kept.length} of ${runs.length} histories.`);
process.exitCode = status;

/** Each kind of event, activity, signal, child and failure, by workflow. */
function traitsOf({ type, history }) {
  const traits = history.events.map((event) => {
    const about = Object.entries(event).find(([key]) => key.endsWith('Attributes'))[1];
    const name = about.activityType?.name ?? about.signalName ?? about.workflowType?.name ?? about.markerName;
    return [type, event.eventType, name, about.failure?.applicationFailureInfo?.type].join(' ');
  });
  return [...new Set(traits)];
}

/** Takes the run that adds most for its length, until none adds anything. */
function cover(candidates, seen = new Set()) {
  const worth = ({ traits, length }) => traits.filter((trait) => !seen.has(trait)).length / (length + 200);
  const best = candidates.reduce((one, other) => (worth(other) > worth(one) ? other : one));
  return worth(best) === 0 ? [] : [best, ...cover(candidates, new Set([...seen, ...best.traits]))];
}
