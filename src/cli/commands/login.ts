import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { z } from 'zod';
import { shakeHands } from '../../client/connection.ts';
import { fingerprintSchema, forgetLogin, storeLogin, tokenSchema, urlSchema } from '../../client/login.ts';
import { runRemotely } from '../../client/remote.ts';
import { InputError } from '../../operations/errors.ts';
import { replaceFile, slipwayHome } from '../../worker/home/folder.ts';
import { ask, confirm, printNote } from '../session.ts';
import { printable } from '../text.ts';

export async function login(given: string, flags: { fingerprint?: string }): Promise<void> {
  const { env } = process;
  const url = parsed('The URL', urlSchema, given);
  const pin = parsed(
    '--fingerprint',
    fingerprintSchema.optional(),
    flags.fingerprint ?? (env.SLIPWAY_SERVER_FINGERPRINT || undefined),
  );
  const { socket, certificate } = await shakeHands(url);
  const isVouchedFor = socket.authorized;
  socket.destroy();
  const fingerprint = pin ?? (isVouchedFor ? undefined : await confirmed(url, certificate.fingerprint256));
  const token = parsed('The token', tokenSchema, env.SLIPWAY_TOKEN || (await readToken()));
  const name = await runRemotely({ url, token, fingerprint }, 'whoAmI', {}, { env });
  storeLogin(env, { url, token, fingerprint });
  console.log(printable(`Logged in to ${url} as ${name}.`));
  if (certificate.fingerprint256 === fingerprint) {
    const file = join(slipwayHome(env), 'server.pem');
    replaceFile(file, certificate.toString());
    console.log(`Its certificate is in ${file}, for the \`temporal\` program and SDKs.`);
  }
  if (env.SLIPWAY_SERVER && urlSchema.safeParse(env.SLIPWAY_SERVER).data !== url)
    printNote('Commands go to the server in SLIPWAY_SERVER for as long as that is set.');
}

export function logout(): Promise<void> {
  const had = forgetLogin(process.env);
  console.log(
    had ? 'Logged out. The token works until someone runs `slipway token revoke NAME`.' : 'There is no login.',
  );
  if (process.env.SLIPWAY_SERVER) printNote('Commands go to the server in SLIPWAY_SERVER for as long as that is set.');
  return Promise.resolve();
}

function parsed<T>(what: string, schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new InputError(`${what} ${result.error.issues[0]?.message}.`);
}

async function confirmed(url: string, fingerprint: string): Promise<string> {
  const shown = `${url} shows a certificate with the SHA-256 fingerprint ${fingerprint}`;
  const advice = 'Compare it with the one that `slipway server` prints.';
  if (!process.stdin.isTTY) throw new InputError(`${shown}. ${advice} If they match, give it as --fingerprint.`);
  console.error(`${shown}\n${advice}`);
  if (await confirm('Do they match?')) return fingerprint;
  throw new InputError('No token was sent, and nothing was stored.');
}

/** It is no flag, since other users can read a command line. */
async function readToken(): Promise<string> {
  const token = process.stdin.isTTY ? await ask('Token: ', { hidden: true }) : await text(process.stdin);
  if (token?.trim()) return token;
  throw new InputError('There is no token. Give it in SLIPWAY_TOKEN, or on standard input.');
}
