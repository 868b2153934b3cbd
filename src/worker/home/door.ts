// What the home knows of `slipway server`, for the clusters whose autoscalers call it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import type { Door } from '../../core/kubernetes/autoscaler.ts';
import { createFileOnce, makePrivateFolder, unlessMissing } from './folder.ts';

const AUTHORITY = 'autoscaler-authority.json';
const authoritySchema = z.object({ certificate: z.string(), key: z.string() });

const read = (home: string, name: string): string | undefined =>
  unlessMissing(() => readFileSync(join(home, 'server', name), 'utf8'));

/** Undefined unless a server has run with this home. */
export function readDoor(home: string): Door | undefined {
  const [settings, certificate, authority] = ['settings.json', 'certificate.pem', AUTHORITY].map((name) =>
    read(home, name),
  );
  if (!settings || !certificate || !authority) return undefined;
  const { url } = z.object({ url: z.string() }).parse(JSON.parse(settings));
  return { url, certificate, authority: authoritySchema.parse(JSON.parse(authority)) };
}

/** The one that the home has, or else a new one. */
export async function keepAuthority(home: string, make: () => Promise<Door['authority']>): Promise<Door['authority']> {
  makePrivateFolder(join(home, 'server'));
  if (!read(home, AUTHORITY)) createFileOnce(join(home, 'server', AUTHORITY), JSON.stringify(await make()));
  return authoritySchema.parse(JSON.parse(read(home, AUTHORITY) ?? ''));
}
