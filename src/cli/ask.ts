import { createInterface } from 'node:readline/promises';

/** Asks on the terminal. Anything but yes is no, and so are Ctrl-C and Ctrl-D. */
export async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<undefined>((resolve) => terminal.once('close', resolve));
  const answer = await Promise.race([terminal.question(`${question} [y/N] `).catch(() => undefined), closed]);
  terminal.close();
  if (answer === undefined) console.error();
  return /^y(es)?$/i.test(answer?.trim() ?? '');
}
