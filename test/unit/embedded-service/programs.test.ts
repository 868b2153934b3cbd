import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findProgram } from '../../../src/embedded-service/programs.ts';

function machine() {
  const root = mkdtempSync(join(tmpdir(), 'slipway-programs-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const script = (path, body = '') => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), `#!/bin/sh\nPATH=/bin:/usr/bin\n${body}\n`, { mode: 0o755 });
    return join(root, path);
  };
  return { root, script, env: { PATH: join(root, 'bin'), XDG_CACHE_HOME: join(root, 'cache') } };
}

async function toolWithArchive({ root, script }, sha512?) {
  script('release/tool', 'echo downloaded');
  const bytes = execFileSync('tar', ['-cz', '-C', root, 'release/tool']);
  const server = createServer((_request, response) => response.end(bytes)).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const archive = {
    url: `http://127.0.0.1:${server.address().port}/tool.tar.gz`,
    member: 'release/tool',
    sha512: sha512 ?? createHash('sha512').update(bytes).digest('hex'),
  };
  return { name: 'tool', condaPackage: 'tool-cli', archive: async () => archive, advice: 'Install tool.' };
}

test('prefers KUBEBUILDER_ASSETS to PATH, and PATH to installing', async () => {
  const host = machine();
  const tool = await toolWithArchive(host);
  const [onPath, inAssets] = [host.script('bin/tool'), host.script('assets/tool')];
  expect(await findProgram(tool, host)).toBe(onPath);
  expect(await findProgram(tool, { env: { ...host.env, KUBEBUILDER_ASSETS: dirname(inAssets) } })).toBe(inAssets);
});

test('installs once, from conda-forge alone, however many ask together', async () => {
  const host = machine();
  const tool = await toolWithArchive(host);
  host.script('bin/mamba', `echo "$@" >> ${host.root}/calls; mkdir -p "$5/bin"; cp "$0" "$5/bin/tool"`);
  const paths = await Promise.all([1, 2, 3].map(() => findProgram(tool, host)));
  const home = join(host.root, 'cache/slipway/programs/tool');
  expect(new Set(paths)).toEqual(new Set([join(home, 'bin/tool')]));
  expect(readFileSync(join(host.root, 'calls'), 'utf8')).toBe(
    `create -y -q -p ${home} --override-channels -c conda-forge tool-cli\n`,
  );
});

test("falls back to the makers' archive when conda fails", async () => {
  const host = machine();
  host.script('bin/conda', 'exit 1');
  const path = await findProgram(await toolWithArchive(host), host);
  expect(execFileSync(path, { encoding: 'utf8' })).toBe('downloaded\n');
});

test('refuses an archive with the wrong hash, and says what was tried and what to do', async () => {
  const host = machine();
  await expect(findProgram(await toolWithArchive(host, 'bad'), host)).rejects.toThrow(
    /^tool is not on PATH .*none of micromamba.*expected SHA-512\)\. Install tool\.$/,
  );
});
