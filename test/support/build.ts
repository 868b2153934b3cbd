import { execFileSync } from 'node:child_process';

/** System tests run the built command and the built workflow bundle, as users do. */
export default function build() {
  if (process.env.SLIPWAY_SKIP_BUILD) return;
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
  // Once, though several projects ask.
  process.env.SLIPWAY_SKIP_BUILD = '1';
}
