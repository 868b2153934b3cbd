// Compiles src/, bundles the command line, and prebuilds the workflow bundles so that a worker never runs webpack.
// `npm run typecheck` checks types.
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { build } from 'rolldown';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, [tsc, '--noCheck', '--project', 'tsconfig.build.json'], { stdio: 'inherit' });

// Finding and reading a thousand modules is a third of a short command's time. What only a worker needs stays outside.
await build({
  input: { main: 'src/cli/main.ts', simulator: 'simulator/proxmox/index.ts' },
  platform: 'node',
  external: ['@temporalio/worker', /^@temporalio\/worker\//, '@temporalio/activity', '@kubernetes/client-node', 'pino'],
  output: { dir: 'dist/cli', chunkFileNames: 'chunk-[name]-[hash].js', minify: { mangle: false, compress: false } },
});
chmodSync('dist/cli/main.js', 0o755);

async function bundle(file, workflowsPath, options) {
  const { code } = await bundleWorkflowCode({
    workflowsPath,
    // Or each running workflow would load and hold its own copy of every module. So no module may hold state.
    preloadModules: [workflowsPath],
    // The sandbox freezes what shared modules export, and zod fills its schemas in at first use. Joined into one module,
    // they are no exports.
    webpackConfigHook: (config) => ({
      ...config,
      optimization: { ...config.optimization, concatenateModules: true, usedExports: true, sideEffects: true },
    }),
    logger: new DefaultLogger('WARN'),
    ...options,
  });
  writeFileSync(file, code);
}

// The interceptors come from the same module, or what they share with the workflows could not be joined into it.
const workflows = resolve('dist/workflows/index.js');
await bundle('dist/workflow-bundle.js', workflows, { workflowInterceptorModules: [workflows] });
await bundle('dist/replay-bundle.js', resolve('src/migrations/version-1/workflows.js'), {
  workflowInterceptorModules: [resolve('src/migrations/replay-api.ts')],
});
