// Records what this version promises to keep, in test/release/VERSION. Run it once, for a release.
import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync } from 'node:fs';
import { homedir } from 'node:os';

const NEUTRAL_FOLDER = '/tmp/slipway-release';
const INPUTS = ['manifests', 'tour', 'home'];

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const folder = `test/release/${version}`;

if (existsSync(folder) && readdirSync(folder).some((name) => !INPUTS.includes(name))) {
  console.error(`${folder} is recorded, and a release's record never changes. Raise the version in package.json.`);
  process.exit(1);
}
inheritInputs();
process.exitCode = recordInNeutralPlace();

/** Inputs that the folder lacks are those of the release before. */
function inheritInputs() {
  const earlier = readdirSync('test/release').filter((name) => /^\d/.test(name) && name !== version);
  const latest = earlier.sort(new Intl.Collator('en', { numeric: true }).compare).at(-1);
  if (!latest) return;
  for (const name of INPUTS) {
    cpSync(`test/release/${latest}/${name}`, `${folder}/${name}`, { recursive: true, force: false });
  }
}

/** Histories hold the host's name and, in stack traces, the code's path. So it runs where both are made up. */
function recordInNeutralPlace() {
  const script =
    'hostname example && mount --bind . "$0" && cd "$0" && node scripts/build.js && ' +
    'npx vitest run --config test/release/record.config.js';
  const recording = JSON.stringify({ version, privatePaths: [process.cwd(), `${homedir()}/`] });
  const env = { ...process.env, TMPDIR: '/tmp', SLIPWAY_RECORDING: recording };
  mkdirSync(NEUTRAL_FOLDER, { recursive: true });
  const args = ['--map-root-user', '--uts', '--mount', 'sh', '-c', script, NEUTRAL_FOLDER];
  const { status, error } = spawnSync('unshare', args, { stdio: 'inherit', env });
  rmdirSync(NEUTRAL_FOLDER);
  if (error) throw error;
  return status ?? 1;
}
