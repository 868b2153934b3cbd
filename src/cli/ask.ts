import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';

/** Asks on the terminal. Undefined after Ctrl-C or Ctrl-D. A `hidden` answer is not echoed. */
export async function ask(question: string, { hidden = false } = {}): Promise<string | undefined> {
  const output = hidden ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
  const terminal = createInterface({ input: process.stdin, output, terminal: hidden || process.stderr.isTTY });
  if (hidden) process.stderr.write(question);
  const closed = new Promise<undefined>((resolve) => terminal.once('close', resolve));
  const answer = await Promise.race([terminal.question(question).catch(() => undefined), closed]);
  terminal.close();
  if (answer === undefined || hidden) console.error();
  return answer?.trim();
}

/** Anything but yes is no. */
export const confirm = async (question: string): Promise<boolean> =>
  /^y(es)?$/i.test((await ask(`${question} [y/N] `)) ?? '');

/** With no terminal to ask on, the answer is no. */
export const confirmOnTerminal = async (question: string): Promise<boolean> =>
  process.stdin.isTTY && process.stderr.isTTY ? confirm(question) : false;
