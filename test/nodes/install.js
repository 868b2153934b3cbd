// All that needs the internet, before the tests lose it.
import { runnerImport } from 'vite';

const { module } = await runnerImport('./test/nodes/needs.ts');
await module.installEverything();
