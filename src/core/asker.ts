// Who asked for something. The server's door writes it over whatever a client claims.
import { defaultPayloadConverter, type Headers } from '@temporalio/common';
import { z } from 'zod';

/** The Temporal header of a start or a signal that holds an `Asker`, as JSON. */
export const ASKER_HEADER = 'slipway-asked-by';

export const askerSchema = z.object({
  /** A token's name, or the login name on one's own computer. */
  by: z.string().max(100),
  /** A Slipway command or the library, the Temporal UI, or any other client of Temporal. */
  via: z.enum(['command', 'ui', 'api']),
});
export type Asker = z.infer<typeof askerSchema>;

/** What a history shows as the request's identity. Requests with no headers, such as a termination, have only this. */
export const identityOf = ({ by, via }: Asker): string => `${by} via ${via}`;

export function askerIn(identity: string): Asker | undefined {
  const [, by, via] = /^(.+) via (\w+)$/.exec(identity) ?? [];
  return askerSchema.safeParse({ by, via }).data;
}

/** Undefined for a header that is missing, or that a client with no door in front of it has garbled. */
export function askerInHeaders({ [ASKER_HEADER]: payload }: Headers): Asker | undefined {
  try {
    return payload && askerSchema.safeParse(defaultPayloadConverter.fromPayload(payload)).data;
  } catch {
    return undefined;
  }
}
