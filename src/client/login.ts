// Which server this computer's commands go to: the one that `SLIPWAY_SERVER` names, else the one of `slipway login`.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { parseJson } from '../core/schema.ts';
import { makePrivateFolder, replaceFile, slipwayHome, unlessMissing } from '../worker/home/folder.ts';
import { TOKEN_PREFIX } from '../worker/home/tokens.ts';
import { parseEnv, SettingsError } from '../worker/process/settings.ts';

const URL_FORM = 'must be an https URL with no path, such as https://slipway.example.com:7443';

export const urlSchema = z
  .string()
  .trim()
  // It would be printed, and sent to a name server.
  .refine((text) => !new RegExp(`${TOKEN_PREFIX}[0-9a-f]{32}`).test(text), "is a token. Give the server's URL there")
  .transform((text) => URL.parse(text.includes('://') ? text : `https://${text}`))
  .refine((url) => url?.protocol === 'https:' && url.href === `${url.origin}/`, URL_FORM)
  .transform((url) => (url as URL).origin);

export const fingerprintSchema = z
  .string()
  .transform((text) => text.replace(/^\s*sha-?256( fingerprint)?[:=]|[:\s]/gi, '').toUpperCase())
  .refine((digits) => /^[0-9A-F]{64}$/.test(digits), 'must be the SHA-256 fingerprint that `slipway server` prints')
  .transform((digits) => digits.replace(/..(?!$)/g, '$&:'));

export const tokenSchema = z
  .string()
  .trim()
  .regex(/^[!-~]{1,200}$/, 'must be the one word that `slipway token create` prints');

/** With no fingerprint, an authority that this computer trusts must have signed the server's certificate. */
const loginSchema = z.object({ url: urlSchema, token: tokenSchema, fingerprint: fingerprintSchema.optional() });
export type Login = z.infer<typeof loginSchema>;

const variablesSchema = z
  .object({ SLIPWAY_SERVER: urlSchema, SLIPWAY_TOKEN: tokenSchema, SLIPWAY_SERVER_FINGERPRINT: fingerprintSchema })
  .partial();

const fileOf = (env: NodeJS.ProcessEnv): string => join(slipwayHome(env), 'login.json');

/** Undefined where commands run on this computer. */
export function findLogin(env: NodeJS.ProcessEnv): Login | undefined {
  if (env.SLIPWAY_SERVER === 'none') return undefined;
  const { SLIPWAY_SERVER: named, SLIPWAY_TOKEN, SLIPWAY_SERVER_FINGERPRINT } = parseEnv(variablesSchema, env);
  const stored = storedLogin(env);
  const url = named ?? stored?.url;
  // A CI job that lacks its secrets must not build a second set of machines from a service of its own.
  if (!url && (SLIPWAY_TOKEN || env.SLIPWAY_SERVER === ''))
    throw new SettingsError(
      `${SLIPWAY_TOKEN ? 'SLIPWAY_TOKEN is set, but SLIPWAY_SERVER names no server' : 'SLIPWAY_SERVER is empty'}. ` +
        "Set SLIPWAY_SERVER to the server's URL, or unset both to work on this computer.",
    );
  if (!url) return undefined;
  // A stored token goes only to the server that it was stored for.
  const known = stored?.url === url ? stored : undefined;
  const token = SLIPWAY_TOKEN ?? known?.token;
  if (token) return { url, token, fingerprint: SLIPWAY_SERVER_FINGERPRINT ?? known?.fingerprint };
  throw new SettingsError(`There is no token for ${url}. Set SLIPWAY_TOKEN, or run \`slipway login ${url}\`.`);
}

function storedLogin(env: NodeJS.ProcessEnv): Login | undefined {
  const text = readLogin(env);
  const login = loginSchema.safeParse(parseJson(text ?? '')).data;
  if (login || text === undefined) return login;
  throw new SettingsError(`${fileOf(env)} is damaged. Run \`slipway login URL\` again, or \`slipway logout\`.`);
}

function readLogin(env: NodeJS.ProcessEnv): string | undefined {
  try {
    return unlessMissing(() => readFileSync(fileOf(env), 'utf8'));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new SettingsError(`${slipwayHome(env)} cannot be read (${code}). Set SLIPWAY_HOME to a folder of yours.`);
  }
}

export function storeLogin(env: NodeJS.ProcessEnv, login: Login): void {
  makePrivateFolder(slipwayHome(env));
  replaceFile(fileOf(env), JSON.stringify(login));
}

/** Whether there was one. */
export function forgetLogin(env: NodeJS.ProcessEnv): boolean {
  const had = readLogin(env) !== undefined;
  rmSync(fileOf(env), { force: true });
  return had;
}
