import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

const root = resolve(process.env.SLIPWAY_UPSTREAM_DATA ?? '../shared/data');

/** Upstream schemas and manifests are not part of this repository; tests that need them skip without them. */
export const hasUpstream = existsSync(root);
export const upstreamPath = (path: string) => join(root, path);
export const readUpstream = (path: string) => readFileSync(upstreamPath(path), 'utf8');
