import { z } from 'zod';
import { didYouMean, type FieldPath, type Report } from './problems.ts';

type Issue = z.core.$ZodIssue;

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/**
 * Parses with a schema and reports every fault. A scalar of the wrong type is converted where that loses nothing.
 * Faulty fields are left out of the result, so that the caller's own checks can run on the rest and all problems show
 * at once. So a result does not mean that all is well; undefined means that something required is unusable.
 */
export function parseShape<T>(schema: z.ZodType<T>, input: unknown, report: Report): T | undefined {
  const root = { value: JSON.parse(JSON.stringify(input ?? {}, (_, item: unknown) => item ?? undefined)) as unknown };
  while (root.value !== undefined) {
    const result = schema.safeParse(root.value, { reportInput: true, error: explain });
    if (result.success) return result.data;
    const issues = result.error.issues.flatMap(inLikeliestForm);
    const convertible = issues.filter((issue) => converted(issue, report) !== undefined);
    for (const issue of convertible) put(root, ['value', ...issue.path], converted(issue, report));
    if (convertible.length > 0) continue;
    const faults = issues.flatMap(faultsOf);
    for (const { path, message } of faults) report.at(...path).problem(message);
    for (const path of faults.map((fault) => partToLeaveOut(root.value, fault.path))) {
      report.at(...path).discard();
      put(root, ['value', ...path], undefined);
    }
  }
  return undefined;
}

/** Drops fields that are undefined or empty text: to programs written in Go, both mean unset. */
export function compact<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined && value !== '')) as T;
}

/** `yes`, `no`, `on` and `off` are booleans to kubectl, which reads YAML 1.1. */
export function parseBoolean(text: string): boolean | undefined {
  if (/^(true|yes|on)$/i.test(text)) return true;
  return /^(false|no|off)$/i.test(text) ? false : undefined;
}

/** For a value that may take one of several forms. The first is the one that a scalar of another type is converted to. */
export const either = <const Forms extends readonly z.ZodType[]>(...forms: Forms): z.ZodUnion<Forms> =>
  z.union(forms, SEVERAL_FORMS);

const SEVERAL_FORMS = 'has none of the forms that it may take.';

function inLikeliestForm(issue: Issue): Issue[] {
  if (issue.code !== 'invalid_union' || issue.message !== SEVERAL_FORMS) return [issue];
  const isOtherType = ({ code, path }: Issue): boolean => path.length === 0 && /^invalid_(type|value)$/.test(code);
  const [issues = [issue]] = [...issue.errors.filter((form) => !form.some(isOtherType)), ...issue.errors];
  return issues.flatMap((one) => inLikeliestForm({ ...one, path: [...issue.path, ...one.path] }));
}

function converted(issue: Issue, report: Report): unknown {
  // Each field that takes a share also takes a count, whose digits may come as text from a variable.
  if (issue.code === 'invalid_format' && issue.pattern?.endsWith('%$/'))
    return /^(0|[1-9]\d{0,8})$/.test(issue.input ?? '') ? Number(issue.input) : undefined;
  if (issue.code !== 'invalid_type') return undefined;
  const { expected, input } = issue;
  if (expected === 'string' && typeof input === 'number') return String(input);
  if (expected === 'string' && typeof input === 'boolean') return report.at(...issue.path).spelling() ?? String(input);
  if (typeof input !== 'string') return undefined;
  if (expected === 'boolean') return parseBoolean(input);
  return expected === 'number' && /^-?(0|[1-9]\d{0,14})(\.\d+)?$/.test(input) ? Number(input) : undefined;
}

function faultsOf(issue: Issue): { path: FieldPath; message: string }[] {
  if (issue.code !== 'unrecognized_keys') return [issue];
  const known = issue.message.split(', ');
  const listed = `Remove it or check its indentation; the fields here are ${issue.message}.`;
  return issue.keys.map((key) => ({
    path: [...issue.path, key],
    message: `is not a known field. ${didYouMean(key, known, listed)}`,
  }));
}

function valueAt(root: unknown, path: FieldPath): unknown {
  return path.reduce((value, key) => (value as Record<PropertyKey, unknown> | undefined)?.[key], root);
}

function put(root: unknown, path: FieldPath, value: unknown): void {
  const parent = valueAt(root, path.slice(0, -1));
  if (typeof parent !== 'object' || parent === null) return;
  if (value === undefined) Reflect.deleteProperty(parent, path.at(-1) ?? '');
  else Reflect.set(parent, path.at(-1) ?? '', value);
}

/** What lacks a required field goes as a whole, and so does a list with a faulty item, or its indexes would shift. */
function partToLeaveOut(value: unknown, path: FieldPath): FieldPath {
  const absent = valueAt(value, path) === undefined || typeof path.at(-1) === 'number';
  return absent && path.length > 0 ? partToLeaveOut(value, path.slice(0, -1)) : path;
}

const TYPES: Record<string, string> = {
  string: 'text. Put it in quotes if it holds ": " or starts with a bracket',
  number: 'a number in plain digits, with no unit and no leading zero',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list, with "- " before each item',
  object: 'a mapping, with its fields indented below it',
  record: 'a mapping, with its keys indented below it',
};

/** A schema's own message takes precedence over these. None of them quotes the value, which may be secret. */
function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is required. Add it.';
  switch (issue.code) {
    case 'unrecognized_keys':
      // Only here is the schema at hand; `faultsOf` makes a message for each key out of this list.
      return issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape).join(', ') : '';
    case 'invalid_type':
      return `must be ${TYPES[issue.expected] ?? issue.expected}.`;
    case 'invalid_value': {
      const values = issue.values.map(String);
      const hint = typeof issue.input === 'string' ? didYouMean(issue.input, values, '') : '';
      return `must be ${values.length > 1 ? 'one of ' : ''}${values.join(', ')}. ${hint}`.trim();
    }
    case 'too_small':
      if (issue.origin !== 'number' && issue.minimum === 1) return 'must not be empty.';
      return `must be ${issue.inclusive ? 'at least' : 'more than'} ${issue.minimum}${unitOf(issue.origin)}.`;
    case 'too_big':
      return `must be ${issue.inclusive ? 'at most' : 'less than'} ${issue.maximum}${unitOf(issue.origin)}.`;
    default:
      return undefined;
  }
}

const unitOf = (origin: string): string => ({ string: ' characters long', array: ' items long' })[origin] ?? '';
