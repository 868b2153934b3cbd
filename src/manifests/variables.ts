// `${NAME}` in a manifest, in clusterctl's syntax. Defaults and escapes are the file's own text, and are put in before
// it is parsed. A variable's value is not: a placeholder goes through the parser for it, so it can only ever be text.
import { randomBytes } from 'node:crypto';
import { MiB } from '../core/sizes.ts';
import type { Findings } from './problems.ts';
import { Unreadable } from './yaml-tree.ts';

export type Variables = Record<string, string>;

/** A `${…}` that takes no default. It has no name if it cannot be understood. */
interface Use {
  name?: string;
  line: number;
}

const REFERENCE = /\$\{ *([A-Za-z_]\w*)(?: *\}|(:?=|:-))/y;
const MAX_NESTING = 10;
const MAX_FILLED_MIB = 16;

/** Every login has these, so one that is meant for the guest would be filled in unnoticed, and by each person differently. */
const OF_EVERY_SHELL = /^(HOME|HOSTNAME|LANG|LOGNAME|OLDPWD|PATH|PWD|SHELL|TERM|TMPDIR|USER)$/;

const NOT_UNDERSTOOD =
  'has a "${" that is not ${NAME} or ${NAME:=default}. If it is meant for a shell in the guest, write "$${".';
const TOO_LARGE = `has variables that expand to more than ${MAX_FILLED_MIB} MiB. Split the file.`;
const ONE_DOLLAR = 'has "$$", which --env makes a single "$", as clusterctl does. For two, write "$$$$".';

/** Fills in the variables of one file: `mask` its text, parse that, and `fill` each scalar. Comments are thus left out. */
export class Filler {
  /** The variables whose values were put in. */
  readonly used = new Map<string, string>();
  readonly findings: Findings = { problems: [], notes: [] };
  readonly #variables: Partial<Variables>;
  readonly #file: string;
  readonly #uses: Use[] = [];
  readonly #reported = new Set<string>();
  readonly #mark = randomBytes(6).toString('hex');
  readonly #placeholders = new RegExp(`\\$${this.#mark}(\\d+)_`, 'g');
  #filledBytes = 0;

  constructor(variables: Partial<Variables>, file: string) {
    this.#variables = variables;
    this.#file = file;
  }

  /** Each line stays where it is. */
  mask(text: string): string {
    const lines = text.split('\n').map((source, index) => {
      if (/^(?!\s*#).*(?<!\$)\$\$(?![${])/.test(source)) this.#report('notes', index + 1, ONE_DOLLAR);
      return this.#expand(source, 0, index + 1, 0).text;
    });
    return lines.join('\n');
  }

  /** `isForGuest` says that the text may be a script. */
  fill(text: string, isForGuest: boolean): string {
    return text.replace(this.#placeholders, (placeholder, index: string) => {
      const { name, line } = this.#uses[Number(index)] ?? { line: 0 };
      const fault = name ? this.#faultOf(name, isForGuest && placeholder !== text) : NOT_UNDERSTOOD;
      if (fault) this.#report('problems', line, fault);
      const value = name && this.#valueOf(name);
      if (!name || value === undefined) return placeholder;
      this.#filledBytes += value.length;
      if (this.#filledBytes > MAX_FILLED_MIB * MiB) throw new Unreadable(line, TOO_LARGE);
      this.used.set(name, value);
      return value;
    });
  }

  /** Reads a line from `start` to its end or, inside a default, to the brace that closes that. */
  #expand(source: string, start: number, line: number, depth: number): { text: string; end: number } {
    const special = depth > 0 ? /\$\{|\}/g : /\$[${]/g;
    let [text, at] = ['', start];
    for (let found; (special.lastIndex = at), (found = special.exec(source));) {
      text += source.slice(at, found.index);
      if (found[0] === '}') return { text, end: special.lastIndex };
      const part =
        found[0] === '$$' ? { text: '$', end: special.lastIndex } : this.#reference(source, found.index, line, depth);
      [text, at] = [text + part.text, part.end];
    }
    return { text: text + source.slice(at), end: Infinity };
  }

  #reference(source: string, start: number, line: number, depth: number): { text: string; end: number } {
    REFERENCE.lastIndex = start;
    const [head = '', name, operator] = REFERENCE.exec(source) ?? [];
    const end = start + head.length;
    if (name && !operator) return { text: this.#placeholder({ name, line }), end };
    const fallback = name && depth < MAX_NESTING ? this.#expand(source, end, line, depth + 1) : undefined;
    if (!name || !fallback) return { text: this.#placeholder({ line }), end: endOfUnknown(source, start) };
    if (fallback.end === Infinity) return { text: this.#placeholder({ line }) + fallback.text, end: Infinity };
    // As in clusterctl, each form of default also stands in for an empty value.
    return this.#valueOf(name) ? { text: this.#placeholder({ name, line }), end: fallback.end } : fallback;
  }

  #placeholder(use: Use): string {
    return `$${this.#mark}${this.#uses.push(use) - 1}_`;
  }

  #valueOf(name: string): string | undefined {
    return Object.hasOwn(this.#variables, name) ? this.#variables[name] : undefined;
  }

  #faultOf(name: string, mayBeScript: boolean): string | undefined {
    const escape = `If it is meant for a shell in the guest, write $\${${name}}.`;
    if (mayBeScript && OF_EVERY_SHELL.test(name))
      return `has \${${name}}, which would be this computer's. ${escape} Otherwise export it under another name.`;
    if (this.#valueOf(name) !== undefined) return undefined;
    const unset = `needs the variable ${name}, which is not set. Export it, or give a default: \${${name}:=VALUE}.`;
    return mayBeScript ? `${unset} ${escape}` : unset;
  }

  #report(kind: keyof Findings, line: number, message: string): void {
    if (!this.#reported.has(`${line} ${message}`))
      this.findings[kind].push({ file: this.#file, line, field: '', message });
    this.#reported.add(`${line} ${message}`);
  }
}

/** Takes the closing brace along, which would otherwise end a mapping. */
function endOfUnknown(source: string, start: number): number {
  const unknown = /\$\{(?:[^}'"$]*\})?/y;
  unknown.lastIndex = start;
  unknown.test(source);
  return unknown.lastIndex;
}
