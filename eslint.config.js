import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const NODE_GLOBALS = Object.fromEntries(
  ['process', 'console', 'performance', 'URL', 'URLSearchParams'].map((name) => [name, 'readonly']),
);

const TOP_LEVEL = ':matches(Program, ExportNamedDeclaration) > VariableDeclaration';

const pure = ['model', 'manifests', 'scheduler', 'seed', 'pools'];

/** Which of our folders each folder may import. docs/architecture.md says why. */
const mayImport = {
  model: [],
  manifests: ['model'],
  scheduler: ['model'],
  seed: ['model'],
  pools: ['model'],
  workflows: ['model', 'scheduler', 'pools'],
  clients: ['model'],
  activities: [...pure, 'clients'],
  controllers: ['model', 'clients'],
  worker: [...pure, 'clients', 'activities', 'controllers'],
  operations: [...pure, 'clients', 'activities', 'worker'],
  cli: [...pure, 'clients', 'worker', 'operations', 'sim'],
  sim: [],
};

const importRules = Object.entries(mayImport).map(([folder, allowed]) => {
  const others = Object.keys(mayImport).filter((other) => other !== folder && !allowed.includes(other));
  const patterns = others.map((other) => ({
    regex: `^(\\.\\./)+${other}/`,
    allowTypeImports: folder === 'workflows' && other === 'activities',
    message: `src/${folder} may not import src/${other}.`,
  }));
  if (['workflows', 'model', 'pools'].includes(folder)) {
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
    files: ['src/{workflows,model,pools}/**/*.ts'],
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
