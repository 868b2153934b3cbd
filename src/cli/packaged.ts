import { readFileSync } from 'node:fs';

/** A file that ships in the package, by its path from the package's root. */
export const readPackaged = (path: string): string => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
