import type { ErrorCode } from 'yaml';

// The parser's own messages quote the text, which may be a secret.
const GENERAL_CURE = 'Check the indentation, quotes and brackets here and on the line above.';
const SYNTAX_CURES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'Indent with spaces, not tabs.',
  BAD_INDENT: 'Line this up with the entries it belongs with, and close any bracket that is open above.',
  BAD_DQ_ESCAPE: 'A backslash in double quotes starts an escape: double it, or use single quotes.',
  BAD_SCALAR_START: 'Put quotes around a value that starts with a special character.',
  BLOCK_AS_IMPLICIT_KEY: 'Put quotes around a value that holds ": ", or line up the key on the next line.',
  MULTILINE_IMPLICIT_KEY: 'A key needs a colon and a space after it, and text of several lines needs indenting.',
  MISSING_CHAR: 'A closing quote or bracket, a colon, a comma or a dash is missing here or above.',
  TAG_RESOLVE_FAILED: 'Tags are not supported: remove it, or put quotes around a value that starts with "!".',
};

/** What pasting leaves in a line. It explains a fault better than the parser's code does. */
const TELLTALES: [RegExp, string][] = [
  [/^\s*```/, 'Remove the Markdown fence.'],
  [/^\s*\/[/*]/, 'A comment starts with "#".'],
  [/^(<{7}|={7}|>{7})/, 'Resolve the merge conflict.'],
  [/\u00a0/, 'Replace the no-break spaces in this line with ordinary ones.'],
];

export function cureFor(code: ErrorCode, line: string): string {
  const telltale = TELLTALES.find(([pattern]) => pattern.test(line));
  if (telltale) return telltale[1];
  const hint = /\$\{|\{\{/.test(line) ? ' The line may hold a variable that was not filled in.' : '';
  return `${SYNTAX_CURES[code] ?? GENERAL_CURE}${hint}`;
}
