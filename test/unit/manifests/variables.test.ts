import fc from 'fast-check';
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments, Scalar, visit } from 'yaml';
import { readDocuments } from '../../../src/manifests/documents.ts';
import { variablesIn } from '../../../src/manifests/index.ts';
import { Filler } from '../../../src/manifests/variables.ts';
import { accepted, cluster, everyField, machine, read, refusal, secret, toYaml, withCluster } from './files.ts';

function filled(text, variables) {
  const filler = new Filler(variables, 'a.yaml');
  const { documents, problems } = readDocuments(Buffer.from(text), 'a.yaml', filler);
  expect([...problems, ...filler.findings.problems]).toEqual([]);
  return documents[0].value;
}

const scripted = (...runcmd) => withCluster(machine({ cloudInit: { user: { runcmd } } }));

describe('a value stays text', () => {
  const PLACES = `
plain: \${V}
single: '\${V}'
double: "\${V}"
within: a\${V}b
flow: { a: \${V}, b: [\${V}, c] }
block: |
  a \${V}
anchored: &a \${V}
alias: *a
`;
  const expectText = (V) => {
    expect(filled(PLACES, { V, X: 'other' })).toEqual({
      ...{ plain: V, single: V, double: V, within: `a${V}b`, flow: { a: V, b: [V, 'c'] } },
      ...{ block: `a ${V}\n`, anchored: V, alias: V },
    });
  };

  test.each([
    ...[
      '',
      ' ',
      'a: b',
      'a #b',
      `"it's"`,
      '${X}',
      '$$',
      '$&',
      '*a',
      '&a',
      '!!int 1',
      '0123',
      '1e3',
      '12',
      'yes',
      'null',
    ],
    ...['[a', '}', '\\n', 'a\r\nb', 'a\n---\nkind: Secret', '-----BEGIN KEY-----\nAAAA\n-----END KEY-----\n'],
  ])('%j', expectText);

  test('whatever it holds', () => {
    fc.assert(fc.property(fc.string({ unit: 'binary' }), expectText), { seed: 1 });
  });

  test('also as a key, and in a Secret', () => {
    expect(filled('${K}: { a: 1 }', { K: '<<' })).toEqual({ '<<': { a: 1 } });
    const { secrets } = accepted([secret('data', { value: '${V}' })], { variables: { V: '${X}' } });
    expect(Buffer.from(secrets[0].data.value).toString()).toBe('${X}');
  });
});

const examples = readdirSync('examples', { recursive: true })
  .filter((name) => name.endsWith('.yaml'))
  .map((name) => [name, readFileSync(`examples/${name}`, 'utf8')])
  .filter(([, text]) => text.includes('${PROXMOX_SECRET}'));

test.each([['every field', everyField.replaceAll('${', () => '$${')], ...examples])(
  'numbers and booleans can be variables in %s',
  (_, text) => {
    const given = {
      ...{ PROXMOX_URL: 'pve1.example', PROXMOX_TOKENID: 'slipway@pve!ci', PROXMOX_SECRET: 'hush' },
      ...{ PROXMOX_FINGERPRINT: 'ab'.repeat(32), SSH_PUBLIC_KEY: 'ssh-ed25519 AAAA' },
    };
    const variables = { ...given };
    const documents = parseAllDocuments(text);
    for (const document of documents)
      visit(document, {
        Scalar(key, { value, source }) {
          if (key === 'key' || !['number', 'boolean'].includes(typeof value)) return undefined;
          const name = `V${Object.keys(variables).length}`;
          variables[name] = source;
          return new Scalar(`\${${name}}`);
        },
      });
    const withoutLines = (result) =>
      JSON.stringify({ ...result, notes: [] }, (key, value) => (key === 'line' ? 0 : value), 1);
    expect(withoutLines(accepted(documents.join(''), { variables }))).toBe(
      withoutLines(accepted(text, { variables: given })),
    );
  },
);

// What clusterctl's own library makes of each, once that is read as YAML.
test.each([
  ['$A', '$A'],
  ['${ A }', 'aa'],
  ['${EMPTY}x', 'x'],
  ['$${A}', '${A}'],
  ['$$${A}', '$aa'],
  ['$$$$', '$$'],
  ['${A:=x}', 'aa'],
  ['${UNSET=x}', 'x'],
  ['${EMPTY=x}', 'x'],
  ['${EMPTY:-x}', 'x'],
  ['${UNSET:=3}', 3],
  ['${UNSET:=""}', ''],
  ['${UNSET:=[a, b]}', ['a', 'b']],
  ['${UNSET:-${A}b}', 'aab'],
  ['${A:-${UNSET}}', 'aa'],
  ['${UNSET:=a$$b}', 'a$$b'],
])('%s is %j', (text, value) => {
  expect(filled(`key: ${text}`, { A: 'aa', EMPTY: '' })).toEqual({ key: value });
});

describe('is refused', () => {
  test('each variable that is not set, with its own line, and nothing that follows from it', () => {
    const text = `# \${IN_A_COMMENT}\n${toYaml([secret('${NAME}', { value: 'a\n${constructor} ${constructor}\n' }), cluster()])}`;
    expect(read(text, { variables: {} }).problems).toEqual([
      'a.yaml:5: needs the variable NAME, which is not set. Export it, or give a default: ${NAME:=VALUE}.',
      expect.stringMatching(/^a.yaml:9: needs the variable constructor, .* write \$\$\{constructor\}\.$/),
    ]);
  });

  test.each(
    ['${A%%.*}', '${#A}', '${1}', '${A:?no}', '${A-x}', '${A[0]}', '${}', '${A', '${A:=x', '${A:='.repeat(5000)].map(
      (text) => [text.slice(0, 12), text],
    ),
  )('%s', (_, text) => {
    expect(refusal(scripted(`echo ${text}`), { variables: { A: 'a' } })).toMatch(
      /^a.yaml:\d+: has a "\$\{" that is not/,
    );
  });

  test('a path with a variable that is not set, before any file is looked for', () => {
    const metadata = { name: 'data', annotations: { 'slipway/from-file': 'value=${DIR}/data' } };
    const localFiles = { find: (path) => expect.unreachable(path) };
    expect(refusal([secret(metadata, {})], { variables: {}, localFiles })).toContain('needs the variable DIR');
  });

  test("a shell's own variable in a script, though it is set here", () => {
    const variables = { HOME: '/home/alice', USER: 'alice' };
    expect(refusal(scripted('ls ${HOME}'), { variables })).toContain('write $${HOME}');
    accepted(scripted('ls $${HOME} $HOME', '${USER}'), { variables });
  });

  test('a file that grows without bounds', () => {
    expect(refusal(`a: ${'${V}'.repeat(200)}`, { variables: { V: 'x'.repeat(100_000) } })).toContain(
      'more than 16 MiB',
    );
  });

  test.each([
    ['stringData', { PROXMOX_TOKENID: '${V}', PROXMOX_SECRET: '${V}' }],
    ['stringData', '${V}'],
    ['data', { PROXMOX_SECRET: '${V}' }],
  ])('a bad value under %s, without quoting it', (field, content) => {
    const { problems } = read([{ ...secret('proxmox', {}), [field]: content }, cluster()], {
      variables: { V: '${hush}' },
    });
    expect(problems).not.toEqual([]);
    expect(problems.join()).not.toContain('hush');
  });
});

test('a "$$" that is no plain escape gets a note', () => {
  const { notes } = accepted(scripted('kill $$', 'kill $$$$ $${A}'), { variables: {} });
  expect(notes).toEqual([expect.stringContaining('makes a single "$"')]);
});

test('only the variables that the files need are taken from an environment', () => {
  const text = 'a: ${A} # ${COMMENTED}\nb: $${ESCAPED} $BARE ${B:=${SPARE}} ${UNSET:=${C}} ${EMPTY} ${MISSING}';
  const env = { A: 'a', B: 'b', C: 'c', EMPTY: '', COMMENTED: 'x', ESCAPED: 'x', BARE: 'x', SPARE: 'x', OTHER: 'x' };
  const files = [Buffer.from(text), Buffer.from('\uFEFFd: ${D}', 'utf16le')].map((bytes) => ({ path: 'a', bytes }));
  expect(variablesIn(files, { ...env, D: 'd' })).toEqual({ A: 'a', B: 'b', C: 'c', D: 'd', EMPTY: '' });
});
