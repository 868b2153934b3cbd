import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { accepted, everyField, read, refusal, secretText, toYaml, withCluster } from './files.ts';

const objects = parseAllDocuments(everyField).map((document) => document.toJS());
const [credentials, ...others] = objects;
const list = (items, kind = 'List') => ({ apiVersion: 'v1', kind, metadata: { resourceVersion: '' }, items });
const utf16 = (text) => Buffer.from(text, 'utf16le');
const base64 = (data) => Object.fromEntries(Object.entries(data).map(([key, text]) => [key, btoa(text)]));

function edited(from, to) {
  expect(everyField).toContain(from);
  return everyField.replace(from, () => to);
}

function meaningOf(content) {
  const { machines, secrets, notes } = accepted(content);
  return { machines: machines.map(({ ref, spec }) => ({ ref, spec })), secrets, notes };
}

const fromKubectl = (object) => ({
  ...object,
  metadata: {
    ...object.metadata,
    ...{ namespace: 'default', uid: '1', resourceVersion: '7', generation: 1, creationTimestamp: null },
    annotations: { 'kubectl.kubernetes.io/last-applied-configuration': `${JSON.stringify(object)}\n` },
    managedFields: [{ manager: 'kubectl', fieldsV1: { 'f:spec': { '.': {} } } }],
    finalizers: ['example.com/keep'],
  },
  status: { ready: true },
});

describe('gives the same result as the clean file', () => {
  test.each(
    Object.entries({
      CRLF: everyField.replaceAll('\n', '\r\n'),
      'a byte order mark': `\uFEFF${everyField}`,
      'files with marks, joined': everyField.replaceAll('---\n', '---\n\uFEFF'),
      'UTF-16 LE': utf16(`\uFEFF${everyField}`),
      'UTF-16 BE': utf16(`\uFEFF${everyField}`).swap16(),
      'UTF-16 with no mark': utf16(everyField),
      'UTF-16 BE with no mark': utf16(everyField).swap16(),
      'a replacement character that was saved as such': `# \uFFFD\n${everyField}`,
      'the same in UTF-16': utf16(`\uFEFF# \uFFFD\n${everyField}`),
      'no last newline': everyField.trimEnd(),
      comments: `# Lab\n${edited('memory: 8192', 'memory: 8192 # MiB')}`,
      'empty documents': `---\n---\n# nothing\n---\n${everyField}---\nnull\n---\n...\n`,
      'a YAML directive': `%YAML 1.1\n---\n${everyField}`,
      'an anchor': edited('node: pve1', 'node: &host pve1').replace('failureDomain: pve1', 'failureDomain: *host'),
      'merge keys': edited('    memory: 8192\n', '    <<: [{ memory: 8192, cpu: 1 }, { memory: 16 }]\n'),
      'a JSON List': JSON.stringify(list(objects), null, '\t'),
      'a JSON array': JSON.stringify(objects),
      'a List with a slip in its kind': [list(objects, 'list')],
      'the output of kubectl get': [list(objects.map(fromKubectl))],
      'objects in another order': [...others.toReversed(), credentials],
      'data for stringData': [{ ...credentials, stringData: null, data: base64(credentials.stringData) }, ...others],
      'stringData over data': [{ ...credentials, data: base64({ PROXMOX_SECRET: 'old' }) }, ...others],
      'a URL with no API path': edited('8006/api2/json', '8006/'),
      'a URL with no port': edited(':8006/api2/json', ''),
      'an upper-case checksum': everyField.replaceAll('abcdef', 'ABCDEF'),
      'an unquoted version': edited("'22.10'", '22.10'),
      'unquoted permissions': edited("'0640'", '0640'),
      'an unquoted date': edited("'2030-12-31'", '2030-12-31'),
      'a quoted number': edited('8192', '"8192"'),
      'yes and no': everyField.replace(/: true/g, ': yes').replace(/: false/g, ': No'),
    }),
  )('%s', (_, content) => {
    expect(meaningOf(content)).toEqual(meaningOf(everyField));
  });
});

test.each(['007', '1e3', '1.50', '0x1F', 'yes', 'Off', 'TRUE', '12345678901234567890', '.inf'])(
  'the unquoted secret %s keeps its spelling',
  (text) => {
    expect(secretText(accepted(edited('0b8f3c1e-hush', text)), { name: 'proxmox', key: 'PROXMOX_SECRET' })).toBe(text);
  },
);

describe('names the cause', () => {
  test.each([
    ['a.yaml:48: is not valid YAML. Indent with spaces', edited('    memory:', '\tmemory:')],
    ['a.yaml:48: is indented with no-break spaces', edited('    memory:', '    \u00a0memory:')],
    ['a.yaml:48: is not valid YAML. Replace the no-break spaces', edited('memory: ', 'memory:\u00a0')],
    ['a.yaml:1: is not valid YAML. Remove the Markdown fence', `\`\`\`yaml\n${everyField}\`\`\`\n`],
    ['a.yaml:1: is not valid YAML. A comment starts with "#"', `// Lab\n${JSON.stringify(list(objects), null, 2)}`],
    ['a.yaml:48: is not valid YAML. Resolve the merge conflict', edited('    memory:', '<<<<<<< HEAD\n    memory:')],
    ['a.yaml:8: repeats the key of line 1', edited('---\n', '')],
    ['a.yaml:87: is not valid UTF-8', Buffer.from(everyField, 'latin1')],
    ['a.yaml:2: is not valid UTF-8 or UTF-16', utf16(`\uFEFF#\n# \uD800\n${everyField}`)],
    ['a.yaml:1: is not valid UTF-8', gzipSync(everyField)],
    ['a.yaml:48: holds a control character', edited('8192', '\x1b[32m8192')],
    ['a.yaml:48: has an alias with no anchor', edited('8192', '*memory')],
    ['a.yaml:48: is not valid YAML. Tags are not supported', edited('8192', '!env MEMORY')],
    ['a.yaml:48: has an entry that is not "key: value"', edited('8192', '{{ .Values.memory }}')],
    ['a.yaml:48: spec.hardware.memory: holds the variable ${MEMORY}', edited('8192', '${MEMORY:=8192}')],
    ['a.yaml:7: stringData.PROXMOX_SECRET: holds the variable ${TOKEN}', edited('0b8f3c1e-hush', '"${TOKEN}"')],
    ['a.yaml:64: spec.hardware.networkDevice.tag: must be a number in plain digits', edited('tag: 20', 'tag: 020')],
    ['a.yaml:1: is not a Kubernetes object', 'Not Found'],
  ])('%s', (want, content) => {
    expect(read(content).problems).toContainEqual(expect.stringContaining(want));
  });
});

describe('limits', () => {
  const nested = (depth) => `${'['.repeat(depth)}${']'.repeat(depth)}`;
  const aliases = (levels, item) =>
    Array.from(
      { length: levels },
      (_, level) => `a${level}: &a${level} [${level ? item(`*a${level - 1}`) : 'x'}]`,
    ).join('\n');

  test.each([
    ['is larger than 16 MiB', () => Buffer.alloc(16 * 1024 ** 2 + 1, '#')],
    ['has more than 2 million YAML tokens', () => `[${'1,'.repeat(700_000)}]`],
    ['is nested more than 100 levels', () => nested(101)],
    ['is nested more than 100 levels', () => nested(100_000)],
    ['is nested more than 100 levels', () => aliases(101, (alias) => alias)],
    ['has aliases that expand to more than 16 MiB', () => aliases(12, (alias) => Array(10).fill(alias))],
  ])('refuses a file that %s (%#)', (want, content) => {
    expect(refusal(content())).toContain(want);
  });

  test('takes a file that is just within them', () => {
    expect(accepted(nested(100)).machines).toEqual([]);
    expect(accepted(`${everyField}#`.padEnd(16 * 1024 ** 2 - 1)).machines).toHaveLength(1);
  });

  test('takes 500 machines that share a spec by alias', () => {
    const item = (index) => `- {<<: *machine, metadata: {name: web-${index}}}\n`;
    const first = `- &machine ${JSON.stringify({ ...objects[2], spec: { image: objects[2].spec.image } })}\n`;
    const rest = Array.from({ length: 499 }, (_, index) => item(index)).join('');
    expect(accepted(`${toYaml(withCluster())}---\nkind: List\nitems:\n${first}${rest}`).machines).toHaveLength(500);
  });
});
