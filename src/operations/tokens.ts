import { Tokens, type Token } from '../worker/home/tokens.ts';
import { InputError } from './errors.ts';
import type { Session } from './session.ts';

const NAME = /^[a-z0-9][\w.@-]{0,62}$/i;
/** Events name these as askers too. */
const RESERVED = ['autoscaler', 'healing', 'slipway'];

/** Returns the token, of which only a hash is kept. */
export function createToken({ home, asker }: Session, { name }: { name: string }): string {
  if (!NAME.test(name))
    throw new InputError('A token\'s name is up to 63 letters, digits, "-", "_", "." and "@", such as alice or ci.');
  if (RESERVED.includes(name.toLowerCase()))
    throw new InputError(`Events use the name ${name} for what Slipway does by itself. Choose another.`);
  const token = new Tokens(home).create(name, asker.by);
  if (token) return token;
  throw new InputError(
    `There is a token ${name} already. Choose another name, or first run \`slipway token revoke ${name}\`.`,
  );
}

export function revokeToken({ home }: Session, { name }: { name: string }): void {
  if (new Tokens(home).revoke(name)) return;
  // Someone may have given the token itself in place of its name.
  const what = NAME.test(name) ? `token ${name}` : 'token of that name';
  throw new InputError(`There is no ${what}. \`slipway token list\` shows their names.`);
}

export const getTokens = ({ home }: Session): Token[] => new Tokens(home).list();

export const whoAmI = ({ asker }: Session): string => asker.by;
