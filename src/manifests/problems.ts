export type FieldPath = readonly PropertyKey[];

export interface Location {
  file: string;
  /** From 1. It is 0 for a whole file, and for an object that came from no file. */
  line: number;
}

/** Also the shape of a note. Neither ever holds the value of a secret. */
export interface Problem extends Location {
  /** Such as `spec.hardware.extraDisks[0].size`; empty where no field is at fault. */
  field: string;
  /** What is wrong, and the cure. */
  message: string;
}

export interface Findings {
  problems: Problem[];
  notes: Problem[];
}

/** Collects findings about one field of one object. `at` gives the report for a field further in. */
export interface Report {
  at(...path: FieldPath): Report;
  location(): Location;
  /** How a boolean or a null was written in a file, such as `off`. */
  spelling(): string | undefined;
  /** Only the first problem of a field is kept, since later ones follow from it. */
  problem(message: string): void;
  note(message: string): void;
  /** Says that the field is left out for a fault, so that the fields around it are not blamed for its absence. */
  discard(): void;
}

const NOWHERE: Location = { file: '', line: 0 };

export function createReport(
  findings: Findings,
  locate: (path: FieldPath) => Location = () => NOWHERE,
  spell?: (path: FieldPath) => string | undefined,
): Report {
  const silenced = new Set<string>();
  const noted = new Set<string>();
  const once = (seen: Set<string>, list: Problem[], path: FieldPath, message: string): void => {
    if (seen.has(path.join('\n'))) return;
    seen.add(path.join('\n'));
    list.push({ ...locate(path), field: formatField(path), message });
  };
  const reportAt = (path: FieldPath): Report => ({
    at: (...further) => reportAt([...path, ...further]),
    location: () => locate(path),
    spelling: () => spell?.(path),
    problem: (message) => once(silenced, findings.problems, path, message),
    note: (message) => once(noted, findings.notes, path, message),
    discard: () => path.forEach((_, index) => silenced.add(path.slice(0, index + 1).join('\n'))),
  });
  return reportAt([]);
}

/** A report that makes notes of problems, for faults that do no harm where it is used. */
export function forgiving(report: Report, why: string): Report {
  return {
    ...report,
    at: (...path) => forgiving(report.at(...path), why),
    problem: (message) => report.note(`${message} ${why}`),
  };
}

/** The value is there only if there are no problems. */
export type Checked<T> = Findings & { value?: T };

/** Runs a reader on an object that has no file, such as one from Kubernetes. */
export function check<T>(read: (report: Report, findings: Findings) => T | undefined): Checked<T> {
  const findings: Findings = { problems: [], notes: [] };
  const value = read(createReport(findings), findings);
  return findings.problems.length === 0 ? { ...findings, value } : findings;
}

export function formatField(path: FieldPath): string {
  const steps = path.map((key) => {
    if (typeof key === 'number') return `[${key}]`;
    if (/^[\w-]{1,80}$/.test(String(key))) return `.${String(key)}`;
    // A stranger key may be a line of a secret that lost its indentation.
    return /^[\w./-]{1,120}$/.test(String(key)) ? `["${String(key)}"]` : '[…]';
  });
  return steps.join('').replace(/^\./, '');
}

export const formatLocation = ({ file, line }: Location): string => (line > 0 ? `${file}:${line}` : file);

/** One line, such as `machines.yaml:12: spec.hardware.memroy: is not a known field. Did you mean "memory"?` */
export function formatProblem(problem: Problem): string {
  const text = [formatLocation(problem), problem.field, problem.message].filter(Boolean).join(': ');
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** `Did you mean "x"?` if one of the known words is close, else the fallback. */
export function didYouMean(word: string, known: readonly string[], fallback: string): string {
  const plain = (text: string): string =>
    text.slice(0, 100).normalize('NFKC').trim().toLowerCase().replace(/[-_]/g, '');
  const [best] = known
    .map((candidate) => ({ candidate, distance: editDistance(plain(word), plain(candidate)) }))
    .sort((a, b) => a.distance - b.distance);
  return best && best.distance <= (word.length > 4 ? 2 : 1) ? `Did you mean "${best.candidate}"?` : fallback;
}

/** Insertions, deletions, substitutions and swaps of neighbours count one each. */
function editDistance(a: string, b: string): number {
  const table: number[] = [];
  const cell = (i: number, j: number): number => (i && j ? (table[i * (b.length + 1) + j] ?? 0) : i + j);
  for (let i = 1; i <= a.length; i++) {
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      table[i * (b.length + 1) + j] = Math.min(
        cell(i - 1, j) + 1,
        cell(i, j - 1) + 1,
        cell(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]),
        swapped ? cell(i - 2, j - 2) + 1 : Infinity,
      );
    }
  }
  return cell(a.length, b.length);
}
