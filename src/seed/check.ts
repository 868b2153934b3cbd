import { createHash } from 'node:crypto';
import type { SeedInput } from './seed.ts';

export type Payloads = Pick<SeedInput, 'bootstrap' | 'cloudInit'>;

/** Sixteen bits of a hash: enough to notice that a seed's data has changed, and too few to confirm a guess at it. */
export const checkOf = ({ bootstrap, cloudInit }: Payloads): string =>
  createHash('sha256')
    .update(bootstrap?.data ?? '')
    .update(cloudInit ?? '')
    .digest('hex')
    .slice(0, 4);
