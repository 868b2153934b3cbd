// What `slipway server` last ran with, as `<home>/server/settings.json` and `certificate.pem`.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { parseJson } from '../../core/schema.ts';
import { replaceFile, serverFolderOf, unlessMissing } from './folder.ts';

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
