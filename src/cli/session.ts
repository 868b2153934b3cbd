import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import { Operator } from '../client/operator.ts';
import { formatProblem, type Problem } from '../manifests/problems.ts';
import type { OperationName, OptionsOf, ResultOf } from '../operations/table.ts';
import { labelled, widthOf } from './text.ts';

/** Runs one operation, on the server if there is a login. */
export async function perform<Name extends OperationName>(
  name: Name,
  options: OptionsOf<Name>,
): Promise<ResultOf<Name>> {
  const operator = new Operator({ confirmTrust: confirmOnTerminal });
  try {
    return await operator.run(name, options);
  } finally {
    await operator.close();
  }
}

export function printNote(note: Problem | string): void {
  console.error(labelled('note: ', typeof note === 'string' ? note : formatProblem(note), widthOf(process.stderr)));
}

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
