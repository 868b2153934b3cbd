import { formatProblem, type Problem } from '../manifests/problems.ts';
import { Session } from '../operations/session.ts';
import { confirmOnTerminal } from './ask.ts';
import { labelled, widthOf } from './text.ts';

export async function withSession<T>(work: (session: Session) => Promise<T>): Promise<T> {
  const session = new Session({ confirmTrust: confirmOnTerminal });
  try {
    return await work(session);
  } finally {
    await session.close();
  }
}

export function printNote(note: Problem | string): void {
  console.error(labelled('note: ', typeof note === 'string' ? note : formatProblem(note), widthOf(process.stderr)));
}
