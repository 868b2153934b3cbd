import { userInfo } from 'node:os';
import type { Asker } from '../core/asker.ts';

/** On one's own computer there is no token, so the login name says who asked. */
export function localAsker(via: Asker['via']): Asker {
  try {
    return { by: userInfo().username, via };
  } catch {
    // A container's user may have no name.
    return { by: `user ${process.getuid?.()}`, via };
  }
}
