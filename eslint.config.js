import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import { dirname, relative, resolve } from 'node:path';
import tseslint from 'typescript-eslint';

const NODE_GLOBALS = Object.fromEntries(
  ['process', 'console', 'performance', 'URL', 'URLSearchParams'].map((name) => [name, 'readonly']),
);

const TOP_LEVEL = ':matches(Program, ExportNamedDeclaration) > VariableDeclaration';

/** These run in the workflow sandbox, which has no Node modules. */
const SANDBOX = ['src/workflows/**/*.ts', 'src/core/*.ts', 'src/core/{machine,pool,kubernetes}/*.ts'];

const PURE = ['core', 'manifests'];
const BASE = ['worker/process', 'worker/home', 'temporal'];

/** Which of our folders each folder may import. docs/architecture.md says why. */
const mayImport = {
  core: [],
  manifests: ['core'],
  proxmox: ['core'],
  kubernetes: ['core'],
  integrations: [...PURE, 'kubernetes'],
  workflows: ['core', 'integrations'],
  temporal: ['core', 'worker/process'],
  activities: [...PURE, 'proxmox', 'kubernetes', 'integrations', 'temporal'],
  migrations: ['core', 'integrations', ...BASE],
  'worker/process': ['worker/home'],
  'worker/home': PURE,
  worker: [...PURE, ...BASE, 'proxmox', 'kubernetes', 'integrations', 'activities', 'migrations'],
  'worker/service': ['core', ...BASE, 'worker'],
  operations: [...PURE, ...BASE, 'proxmox', 'kubernetes', 'integrations', 'migrations', 'worker/service'],
  client: [...PURE, ...BASE, 'operations'],
  server: [...PURE, ...BASE, 'kubernetes', 'integrations', 'worker', 'worker/service', 'operations', 'client'],
  cli: [...PURE, ...BASE, 'integrations', 'worker', 'worker/service', 'operations', 'client', 'server', '../simulator'],
  '../simulator': [],
};

/** Beside those, it may import the types of these. */
const mayImportTypes = { workflows: 'activities', worker: 'workflows' };

const layerOf = (path) => {
  const inSource = relative('src', path);
  return Object.keys(mayImport)
    .filter((layer) => inSource.startsWith(`${layer}/`))
    .sort()
    .at(-1);
};

/** No published rule tells nested folders apart and also lets types through. */
const layers = {
  create({ filename, report }) {
    const own = layerOf(filename);
    function check(node) {
      if (!own || !node.source?.value?.startsWith('.')) return;
      const other = layerOf(resolve(dirname(filename), node.source.value));
      if (
        other === own ||
        mayImport[own].includes(other) ||
        (node.importKind === 'type' && mayImportTypes[own] === other)
      )
        return;
      report({ node, message: `${own} may not import ${other}.` });
    }
    return { 'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration': check };
  },
};

const without = (regex, message) => ({ 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] });

export default defineConfig(
  { ignores: ['dist', 'src/migrations/*/workflows.js'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { files: ['**/*.js'], languageOptions: { globals: NODE_GLOBALS } },
  {
    files: ['{src,simulator}/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      eqeqeq: 'error',
    },
  },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }] } },
  {
    files: ['src/{core,manifests}/**/*.ts'],
    rules: without('^node:(fs|https?|child_process)', 'This folder does no I/O.'),
  },
  { files: SANDBOX, rules: without('^node:', 'This code runs in the workflow sandbox, which has no Node modules.') },
  {
    files: ['{src,simulator}/**/*.ts'],
    plugins: { 'import-x': importX, slipway: { rules: { layers } } },
    // Without the first setting the rule follows no .ts file, and passes in silence.
    settings: { 'import-x/extensions': ['.ts'], 'import-x/resolver-next': [createNodeResolver()] },
    rules: { 'slipway/layers': 'error', 'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }] },
  },
  {
    files: SANDBOX,
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector: `${TOP_LEVEL}[kind='let'], ${TOP_LEVEL} > * > NewExpression[callee.name!='RegExp']`,
          message: 'All running workflows share this module, so it may hold no state.',
        },
      ],
    },
  },
);
