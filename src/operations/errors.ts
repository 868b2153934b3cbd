/** Something wrong with what was asked, and where it was written, if it came from a file. */
export interface InputProblem {
  file?: string;
  line?: number;
  field?: string;
  message: string;
}

export function formatProblem({ file, line, field, message }: InputProblem): string {
  const place = file && (line === undefined ? file : `${file}:${line}`);
  return [place, field, message].filter(Boolean).join(': ');
}

/** The request was refused as a whole, and nothing was done. */
export class InputError extends Error {
  override readonly name = 'InputError';
  readonly problems: InputProblem[];

  constructor(problems: InputProblem[] | string) {
    const list = typeof problems === 'string' ? [{ message: problems }] : problems;
    super(list.map(formatProblem).join('\n'));
    this.problems = list;
  }
}
