import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const read = (path: string) => readFileSync(path, 'utf8');

test('the image gets every file that a command reads from the package', () => {
  const sources = readdirSync('src/cli', { recursive: true }).filter((file) => file.endsWith('.ts'));
  const wanted = sources.flatMap((file) => read(`src/cli/${file}`).match(/(?<=readPackaged\([`'])[^`'$]+/g) ?? []);
  const lastStage = read('Dockerfile')
    .split(/^FROM /m)
    .at(-1);
  const copied = lastStage.match(/(?<=^COPY (--from=build \/app\/)?)\w\S+/gm);
  const sent = read('.dockerignore').match(/(?<=^!).+/gm);
  expect(wanted).toContain('examples/simulator.yaml');
  expect(wanted.filter((path) => !copied.some((prefix) => path.startsWith(prefix)))).toEqual([]);
  expect(wanted.filter((path) => !sent.some((one) => path.startsWith(one) || one.startsWith(path)))).toEqual([]);
});
