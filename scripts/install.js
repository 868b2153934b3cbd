// Lets `npm start` and `npm test` work on a fresh clone. Each of them builds afterwards, so `prepare` need not.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync('node_modules/.package-lock.json')) execSync('npm ci --ignore-scripts', { stdio: 'inherit' });
