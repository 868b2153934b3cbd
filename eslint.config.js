import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import tseslint from 'typescript-eslint';

const NODE_GLOBALS = Object.fromEntries(
  ['process', 'console', 'performance', 'URL', 'URLSearchParams'].map((name) => [name, 'readonly']),
);

const TOP_LEVEL = ':matches(Program, ExportNamedDeclaration) > VariableDeclaration';

const pure = ['model', 'manifests', 'planners', 'scheduler', 'seed', 'pools', 'machines', 'ipam'];
const base = ['process', 'secret-stores', 'temporal-connection'];

/** Which of our folders each folder may import. docs/architecture.md says why. */
const mayImport = {
  model: [],
  manifests: ['model', 'ipam', 'pools'],
  ipam: ['model', 'machines'],
  planners: ['model', 'manifests'],
  scheduler: ['model'],
  seed: ['model'],
  pools: ['model', 'machines'],
  machines: ['model'],
  workflows: ['model', 'pools', 'machines'],
  clients: ['model'],
  proxmox: ['model', 'ipam', 'scheduler', 'pools', 'machines', 'clients', 'images'],
  images: ['model'],
  registry: ['model', 'machines', 'ipam'],
  activities: [...pure, 'clients', 'proxmox', 'images', 'registry'],
  controllers: ['model', 'clients'],
  process: [],
  'secret-stores': ['model', 'manifests', 'clients', 'process'],
  'temporal-connection': ['process'],
  worker: [...pure, ...base, 'clients', 'activities', 'controllers'],
  'embedded-service': ['model', ...base, 'worker'],
  operations: [...pure, ...base, 'clients', 'proxmox', 'registry', 'embedded-service'],
  cli: [...pure, ...base, 'clients', 'worker', 'embedded-service', 'operations', 'sim'],
  sim: [],
};

const importRules = Object.entries(mayImport).map(([folder, allowed]) => {
  const others = Object.keys(mayImport).filter((other) => other !== folder && !allowed.includes(other));
  const patterns = others.map((other) => ({
    regex: `^(\\.\\./)+${other}/`,
    allowTypeImports: folder === 'workflows' && other === 'activities',
    message: `src/${folder} may not import src/${other}.`,
  }));
  if (['workflows', 'model', 'pools', 'machines'].includes(folder)) {
    patterns.push({ regex: '^node:', message: 'This code runs in the workflow sandbox, which has no Node modules.' });
  } else if (pure.includes(folder)) {
    patterns.push({ regex: '^node:(fs|https?|child_process)', message: `src/${folder} does no I/O.` });
  }
  return {
    files: [`src/${folder}/**/*.ts`],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
});

export default defineConfig(
  { ignores: ['dist'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { files: ['**/*.js'], languageOptions: { globals: NODE_GLOBALS } },
  {
    files: ['src/**/*.ts'],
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
  importRules,
  {
    files: ['src/**/*.ts'],
    plugins: { 'import-x': importX },
    // Without the first setting the rule follows no .ts file, and passes in silence.
    settings: { 'import-x/extensions': ['.ts'], 'import-x/resolver-next': [createNodeResolver()] },
    rules: { 'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }] },
  },
  {
    files: ['src/{workflows,model,pools,machines}/**/*.ts'],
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
