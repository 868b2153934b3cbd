import { localAsker } from '../temporal/local-asker.ts';
import { Tokens, type Token } from '../worker/home/tokens.ts';
import { InputError } from './errors.ts';
import { named, recordEvents } from './events/record.ts';
import type { Session } from './session.ts';

const NAME = /^[a-z0-9][\w.@-]{0,62}$/i;
/** Events name these as askers too. */
const RESERVED = ['autoscaler', 'healing', 'slipway'];

/** Returns the token, of which only a hash is kept. */
export async function createToken(session: Session, { name }: { name: string }): Promise<string> {
  if (!NAME.test(name))
    throw new InputError('A token\'s name is up to 63 letters, digits, "-", "_", "." and "@", such as alice or ci.');
  if (RESERVED.includes(name.toLowerCase()))
    throw new InputError(`Events use the name ${name} for what Slipway does by itself. Choose another.`);
  if (name === localAsker('command').by)
    throw new InputError(`Events use the name ${name} for commands on the server's own computer. Choose another.`);
  const token = new Tokens(session.home).create(name, session.asker.by);
  if (token)
    await recordEvents(session, [named('token', { name })], { event: 'Created', message: 'It lets its holder in.' });
  if (token) return token;
  throw new InputError(
    `There is a token ${name} already. Choose another name, or first run \`slipway token revoke ${name}\`.`,
  );
}

export async function revokeToken(session: Session, { name }: { name: string }): Promise<void> {
  if (new Tokens(session.home).revoke(name))
    return recordEvents(session, [named('token', { name })], { event: 'Revoked', message: 'It lets nobody in.' });
  // Someone may have given the token itself in place of its name.
  const what = NAME.test(name) ? `token ${name}` : 'token of that name';
  throw new InputError(`There is no ${what}. \`slipway token list\` shows their names.`);
}

export const getTokens = ({ home }: Session): Token[] => new Tokens(home).list();

export const whoAmI = ({ asker }: Session): string => asker.by;
