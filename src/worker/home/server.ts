// What `slipway server` last ran with, as `<home>/server/settings.json` and `certificate.pem`.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import type { Door } from '../../core/kubernetes/autoscaler.ts';
import { parseJson } from '../../core/schema.ts';
import { createFileOnce, makePrivateFolder, replaceFile, serverFolderOf, unlessMissing } from './folder.ts';

const settingsSchema = z.object({
  listen: z.string(),
  /** Where others find it. */
  url: z.string(),
  tlsCert: z.string().optional(),
  tlsKey: z.string().optional(),
});
export type ServerSettings = z.infer<typeof settingsSchema>;

const settingsFileOf = (home: string): string => join(serverFolderOf(home), 'settings.json');

/** The certificate that it shows, without its key. */
export const certificateFileOf = (home: string): string => join(serverFolderOf(home), 'certificate.pem');

/** Undefined for a home that has never had a server. */
export const readServerSettings = (home: string): ServerSettings | undefined =>
  settingsSchema.safeParse(parseJson(unlessMissing(() => readFileSync(settingsFileOf(home), 'utf8')) ?? '')).data;

export function recordServer(home: string, settings: ServerSettings, certificate: string): void {
  replaceFile(certificateFileOf(home), certificate);
  replaceFile(settingsFileOf(home), JSON.stringify(settings));
}

const authorityFileOf = (home: string): string => join(serverFolderOf(home), 'autoscaler-authority.json');
const authoritySchema = z.object({ certificate: z.string(), key: z.string() });

const readAuthority = (home: string): Door['authority'] | undefined =>
  unlessMissing(() => authoritySchema.parse(JSON.parse(readFileSync(authorityFileOf(home), 'utf8'))));

/** The authority that signs the autoscalers' certificates: the one that the home has, or else a new one. */
export async function keepAuthority(home: string, make: () => Promise<Door['authority']>): Promise<Door['authority']> {
  makePrivateFolder(serverFolderOf(home));
  if (!readAuthority(home)) createFileOnce(authorityFileOf(home), JSON.stringify(await make()));
  return readAuthority(home) as Door['authority'];
}

/** What a cluster's autoscaler needs. Undefined for a home that has never had a server. */
export function readDoor(home: string): Door | undefined {
  const [settings, authority] = [readServerSettings(home), readAuthority(home)];
  return (
    settings &&
    authority && { url: settings.url, certificate: readFileSync(certificateFileOf(home), 'utf8'), authority }
  );
}
