import { z } from 'zod';
import { text } from './schema.ts';
import { signal } from './signals.ts';

const code = text.regex(/^\w+$/);
const delay = z.strictObject({ phase: code, reason: code, message: text });
export type Delay = z.infer<typeof delay>;

/** Tells `provision` or `provisionKubernetes` what it waits for. Null once that is over. */
export const DELAY_SIGNAL = signal('delay', delay.nullable());
