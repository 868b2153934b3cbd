// What the docs and the Dockerfile say of the command line, against the built command.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { commandsOf } from '../../release/commands.ts';
import { createCli } from '../../support/cli.ts';

test('each flag that the docs give a command exists', async () => {
  const cli = createCli();
  onTestFinished(() => cli.dispose());
  const known = await commandsOf(cli);
  const pages = ['README.md', 'CHANGELOG.md', ...readdirSync('docs').map((name) => `docs/${name}`)].filter((name) =>
    name.endsWith('.md'),
  );
  const given = pages.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\b(slipway (?:sim )?[a-z]+) ([^`#\n]*)/g)]
      .filter(([, command]) => known.includes(command))
      .flatMap(([, command, rest]) => (rest.match(/--[a-z-]+/g) ?? []).map((flag) => `${command} ${flag}`)),
  );
  expect(given).toContain('slipway apply --dry-run');
  expect(given.filter((one) => !known.includes(one))).toEqual([]);
});

test("the files that go into the image are enough for the commands that read the package's own", () => {
  const dockerfile = readFileSync('Dockerfile', 'utf8');
  const sent = readFileSync('.dockerignore', 'utf8').match(/(?<=^!).+/gm);
  const lastStage = dockerfile.split(/^FROM /m).at(-1);
  const built = lastStage.match(/(?<=^COPY --from=build \/app\/)\S+/gm).filter((path) => path !== 'node_modules');
  const copied = lastStage.match(/(?<=^COPY )\w\S+/gm).flatMap((path) => sent.filter((one) => one.startsWith(path)));
  const app = mkdtempSync(join(tmpdir(), 'slipway-image-'));
  onTestFinished(() => rmSync(app, { recursive: true }));
  for (const path of [...built, ...copied]) cpSync(path, join(app, path), { recursive: true });
  symlinkSync(resolve('node_modules'), join(app, 'node_modules'));

  const sources = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.ts'));
  const code = sources.map((name) => readFileSync(join('src', name), 'utf8')).join('');
  // Of a path with a variable part, its folder.
  const read = code.match(/(?<=\b(?:inPackage|readPackaged)\(['`])[\w./-]+(?:(?=')|\/)/g);
  expect(read).toEqual(expect.arrayContaining(['deploy/autoscaler.proto', 'deploy/node/']));
  expect(read.filter((path) => !existsSync(join(app, path)))).toEqual([]);

  const cli = createCli();
  onTestFinished(() => cli.dispose());
  const run = (...args) =>
    execFileSync(process.execPath, [join(app, 'dist/cli/main.js'), ...args], {
      env: cli.env,
      encoding: 'utf8',
      stdio: 'pipe',
    });
  for (const shell of ['bash', 'zsh', 'fish']) expect(run('completion', shell)).toContain('__complete');
  expect(run('demo')).toContain('Running');
});
