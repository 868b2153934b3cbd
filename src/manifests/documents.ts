import { Composer, Lexer, LineCounter, Parser, type CST, type ErrorCode } from 'yaml';
import { MiB } from '../core/sizes.ts';
import type { FieldPath, Location, Problem } from './problems.ts';
import { isMapping } from './shape.ts';
import type { Filler } from './variables.ts';
import { decodeText, Unreadable, BINARY, MAX_DEPTH, TOO_DEEP, TreeBuilder, type Tree } from './yaml-tree.ts';

const MAX_FILE_BYTES = 16 * MiB;
/** The parser's time and memory grow with these, not with bytes. */
const MAX_TOKENS = 2_000_000;

export interface Document {
  /** Plain JSON. Null fields are gone, and a number that would lose its spelling (`22.10`, `0640`) is text. */
  value: unknown;
  /** Where a field is; for one that is not there, where the nearest field around it is. */
  locate: (path: FieldPath) => Location;
  /** How a boolean or a null was written, such as `off`. */
  spell: (path: FieldPath) => string | undefined;
}

/** Reads a file of YAML or JSON. Empty documents are dropped, and the items of a `List` become documents. */
export function readDocuments(
  bytes: Uint8Array,
  file: string,
  filler?: Filler,
): { documents: Document[]; problems: Problem[] } {
  const problems: Problem[] = [];
  const attempt = (read: () => Tree[]): Tree[] => {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      problems.push({ file, line: error.line, field: '', message: error.message });
      return [];
    }
  };
  const trees = attempt(() => {
    if (bytes.length > MAX_FILE_BYTES) throw tooLarge(`is larger than ${MAX_FILE_BYTES / MiB} MiB`);
    // Each document is built and let go before the next is parsed.
    return Array.from(parseDocuments(decodeText(bytes), filler), attempt).flat();
  });
  const documents = trees.map((tree): Document => ({
    value: tree.value,
    locate: (path) => ({ file, line: lineOf(tree, path) }),
    spell: (path) => path.reduce<Tree | undefined>((parent, key) => parent?.children?.get(key), tree)?.spelling,
  }));
  return { documents, problems };
}

const tooLarge = (fault: string): Unreadable => new Unreadable(0, `${fault}. Split it into several files.`);

/** One step for each document, so that a fault in one does not hide the others. */
function* parseDocuments(given: string, filler?: Filler): Generator<() => Tree[]> {
  const text = filler?.mask(given) ?? given;
  const lines = new LineCounter();
  const lineAt = (offset: number): number => lines.linePos(offset).line;
  const builder = new TreeBuilder(lineAt, filler?.fill.bind(filler));
  const composer = new Composer({
    schema: 'core',
    merge: false,
    uniqueKeys: false,
    resolveKnownTags: false,
    customTags: [BINARY],
  });
  for (const document of composer.compose(tokensOf(text, lines), true, text.length)) {
    yield () => {
      const fault = document.errors[0] ?? document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
      if (!fault) return document.contents ? unwrap(builder.document(document.contents)) : [];
      const line = lineAt(fault.pos[0]);
      const source = text.slice(lines.lineStarts[line - 1], lines.lineStarts[line]);
      throw new Unreadable(line, `is not valid YAML. ${cureFor(fault.code, source)}`);
    };
  }
}

function lex(text: string): string[] {
  const lexemes: string[] = [];
  for (const lexeme of new Lexer().lex(text)) {
    if (lexemes.push(lexeme) > MAX_TOKENS) throw tooLarge(`has more than ${MAX_TOKENS / 1e6} million YAML tokens`);
  }
  return lexemes;
}

/** Depth is checked while parsing, since composing recurses. */
function* tokensOf(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document and the scalar at hand.
    if (parser.stack.length > MAX_DEPTH + 2) throw new Unreadable(lines.lineStarts.length, TOO_DEEP);
  }
  yield* parser.end();
}

function unwrap(tree: Tree): Tree[] {
  const { value, children } = tree;
  if (value === null) return [];
  if (Array.isArray(value)) return [...(children?.values() ?? [])].flatMap(unwrap);
  // A list is known by having items and no name, so that a slip in its kind does not hide all that it holds.
  const isNamed = isMapping(value) && isMapping(value.metadata) && Boolean(value.metadata.name);
  const isList = isMapping(value) && (!isNamed || (typeof value.kind === 'string' && value.kind.endsWith('List')));
  const items = isList ? children?.get('items') : undefined;
  return items ? unwrap(items) : [tree];
}

function lineOf(tree: Tree, [key, ...rest]: FieldPath): number {
  const child = key === undefined ? undefined : tree.children?.get(key);
  return child ? lineOf(child, rest) : tree.line;
}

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
