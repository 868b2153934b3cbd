import { formatProblem, type Problem } from '../manifests/problems.ts';

/** A problem or a note that is about no place in a file. */
export const unplaced = (message: string): Problem => ({ file: '', line: 0, field: '', message });

/** The request was refused as a whole, and nothing was done. */
export class InputError extends Error {
  override readonly name = 'InputError';
  readonly problems: Problem[];

  constructor(problems: Problem[] | string) {
    const list = typeof problems === 'string' ? [unplaced(problems)] : problems;
    super(list.map(formatProblem).join('\n'));
    this.problems = list;
  }
}

export function refuseIfAny(problems: Problem[]): void {
  if (problems.length > 0) throw new InputError(problems);
}
