import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { generatedFiles } from '../../../src/manifests/generate/index.ts';

const files = generatedFiles();

test.each(Object.keys(files))('%s is up to date', (path) => {
  expect(readFileSync(path, 'utf8') === files[path], 'It is stale: run `npm run generate`.').toBe(true);
});

describe("the editors' schemas", () => {
  const compile = (name) => new Ajv({ allowUnionTypes: true }).compile(JSON.parse(files[`deploy/schemas/${name}`]));
  const validate = compile('manifest.json');
  const text = readFileSync(new URL('every-field.yaml', import.meta.url), 'utf8');
  const faults = (yaml) =>
    parseAllDocuments(yaml).flatMap((document) => (validate(document.toJS()) ? [] : [validate.errors[0].instancePath]));

  test('accept every field, other kinds and empty documents', () => {
    expect(faults(`${text}---\n`)).toEqual([]);
  });

  test.each([
    { name: 'a misspelt field', from: 'memory:', to: 'memroy:', at: '/spec/hardware' },
    { name: 'a bad size', from: '+10G', to: '100Gb', at: '/spec/hardware/disk' },
    { name: 'an unknown choice', from: 'ovmf', to: 'uefi', at: '/spec/hardware/bios' },
    { name: 'a missing field', from: '{ name: proxmox, ', to: '{ ', at: '/spec/serverRef/secretRef' },
    { name: 'a misspelt field of the metadata', from: 'name: web', to: 'name: web\n  lables: {}', at: '/metadata' },
    { name: "CAPMOX's version", from: 'v1beta1', to: 'v1alpha1', at: '/apiVersion' },
  ])('point at $name', ({ from, to, at }) => {
    expect(faults(text.replace(from, to))).toEqual([at]);
  });

  test('check a plugin config', () => {
    const check = compile('plugin-config.json');
    expect(check({ filters: { CPUOvercommit: { enable: true, config: { ratio: 2 } } } })).toBe(true);
    expect(check({ filters: { CpuOvercommit: { enable: true } } })).toBe(false);
  });
});
