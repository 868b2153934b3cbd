import iconv from 'iconv-lite';
import { isUtf8 } from 'node:buffer';
import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';
import { MiB } from '../core/sizes.ts';
import { isMapping, parseBoolean } from './shape.ts';

/** A fault that ends the reading of a file or of a document. */
export class Unreadable extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

const NOT_TEXT = 'is not valid UTF-8 or UTF-16. Save the file as UTF-8.';

/** Reads UTF-8 or UTF-16, with or without byte order marks, and makes every line end in LF. */
export function decodeText(bytes: Uint8Array): string {
  // YAML tells the two apart by the first two bytes: UTF-8 has neither of these values there.
  const isUtf16 = bytes.subarray(0, 2).some((byte) => byte === 0 || byte === 0xff);
  const decoded = iconv.decode(Buffer.from(bytes), isUtf16 ? 'utf-16' : 'utf-8');
  // Files that were joined with `cat` have a mark at the start of each part.
  const text = decoded.replace(/\r\n?/g, '\n').replace(/^\uFEFF/gm, '');
  const lineAt = (offset: number): number => text.slice(0, offset).split('\n').length;
  const broken = text.search(isUtf16 || isUtf8(bytes) ? /\p{Surrogate}/u : /\uFFFD/);
  if (broken >= 0) throw new Unreadable(lineAt(broken), NOT_TEXT);
  const control = text.search(/[^\P{Cc}\t\n\x7f-\x9f]/u);
  if (control < 0) return text;
  throw new Unreadable(lineAt(control), 'holds a control character. Remove it, and save the file as UTF-8 text.');
}

export const MAX_DEPTH = 100;
export const TOO_DEEP = `is nested more than ${MAX_DEPTH} levels deep. Check the indentation and the brackets.`;
/** cloud-init's examples write a file's `content` with this tag. The text stays base64, and has the tag as its spelling. */
export const BINARY = { tag: 'tag:yaml.org,2002:binary', resolve: (text: string): string => text };
const MAX_ALIAS_MIB = 16;
const BYTES_PER_VALUE = 16;

/** A plain value, with the line of each of its parts. */
export interface Tree {
  value: unknown;
  line: number;
  spelling?: string;
  children?: Map<PropertyKey, Tree>;
  /** Roughly the bytes, and the levels, that it has with its aliases written out. */
  size: number;
  depth: number;
}

/** Gives a scalar's final text. `isForGuest` is true under the keys that hold scripts. */
export type Fill = (text: string, isForGuest: boolean) => string;

const FOR_GUEST = new Set(['cloudInit', 'stringData']);

/** Turns the nodes of one file into trees, resolving aliases and merge keys within the limits. */
export class TreeBuilder {
  readonly #lineAt: (offset: number) => number;
  readonly #fill: Fill;
  readonly #anchors = new Map<string, Tree>();
  #aliasBytes = 0;

  constructor(lineAt: (offset: number) => number, fill: Fill = (text) => text) {
    this.#lineAt = lineAt;
    this.#fill = fill;
  }

  document(node: ParsedNode): Tree {
    this.#anchors.clear();
    return this.#build(node, false);
  }

  #build(node: ParsedNode, isForGuest: boolean, key?: string): Tree {
    const line = this.#lineAt(node.range[0]);
    if (node.tag === BINARY.tag && key !== 'content')
      throw new Unreadable(line, 'has !!binary, which only the content of write_files takes. Remove it.');
    if (isAlias(node)) return this.#alias(node.source, line);
    let tree: Tree;
    if (isMap(node)) tree = this.#mapping(node, line, isForGuest);
    else if (isSeq(node)) tree = this.#list(node.items, line, isForGuest);
    else tree = this.#scalar(node, line, isForGuest);
    if (tree.depth > MAX_DEPTH) throw new Unreadable(line, TOO_DEEP);
    if (node.anchor) this.#anchors.set(node.anchor, tree);
    return tree;
  }

  #alias(name: string, line: number): Tree {
    const tree = this.#anchors.get(name);
    if (!tree) {
      const cure = 'Define the anchor earlier in the same document, or quote a value that starts with "*".';
      throw new Unreadable(line, `has an alias with no anchor. ${cure}`);
    }
    this.#aliasBytes += tree.size;
    if (this.#aliasBytes <= MAX_ALIAS_MIB * MiB) return { ...tree, line };
    throw new Unreadable(line, `has aliases that expand to more than ${MAX_ALIAS_MIB} MiB. Split the file.`);
  }

  #scalar(node: Scalar.Parsed, line: number, isForGuest: boolean): Tree {
    const { value, spelling } = scalar(node);
    const filled = typeof value === 'string' ? this.#fill(value, isForGuest) : value;
    const { length } = typeof filled === 'string' ? filled : node.source;
    return { value: filled, spelling, line, size: BYTES_PER_VALUE + length, depth: 0 };
  }

  #list(nodes: ParsedNode[], line: number, isForGuest: boolean): Tree {
    const items = nodes.map((node) => this.#build(node, isForGuest));
    const values = items.map((item) => item.value);
    return branch(values, line, new Map(items.entries()));
  }

  #mapping(node: YAMLMap.Parsed, line: number, isForGuest: boolean): Tree {
    const own = new Map<PropertyKey, Tree>();
    const merged: Tree[] = [];
    for (const pair of node.items) {
      const keyLine = this.#lineAt(pair.key.range[0]);
      if (!isScalar(pair.key) || !pair.value) {
        const cure = 'Put a space after each colon, quote values that hold a comma, and fill in any {{ template }}.';
        throw new Unreadable(keyLine, `has an entry that is not "key: value". ${cure}`);
      }
      const key = this.#fill(pair.key.source, false);
      checkKey(key, own.get(key), keyLine);
      const tree = this.#build(pair.value, isForGuest || FOR_GUEST.has(key), key);
      if (pair.key.source === '<<' && pair.key.type === 'PLAIN') merged.push(...mergeSources(tree));
      else own.set(key, { ...tree, line: keyLine });
    }
    for (const [key, tree] of merged.flatMap((source) => [...(source.children ?? [])])) {
      if (!own.has(key)) own.set(key, tree);
    }
    // As in Kubernetes, a field that is null is not there.
    const fields = [...own].filter(([, tree]) => tree.value !== null).map(([key, tree]) => [key, tree.value]);
    return branch(Object.fromEntries(fields), line, own);
  }
}

/** `22.10` and `0640` would not survive as numbers, so they stay text until a schema says what they are. */
function scalar({ value, source, type, tag }: Scalar.Parsed): Pick<Tree, 'value' | 'spelling'> {
  if (tag === BINARY.tag) return { value, spelling: tag };
  if (typeof value === 'number') return { value: JSON.stringify(value) === source ? value : source };
  const read = type === 'PLAIN' && !tag ? (parseBoolean(source) ?? value) : value;
  return typeof read === 'string' ? { value: read } : { value: read, spelling: source };
}

function checkKey(key: string, earlier: Tree | undefined, line: number): void {
  if (/^[^\S ]/.test(key)) throw new Unreadable(line, 'is indented with no-break spaces. Use ordinary spaces.');
  if (!earlier) return;
  const cure = 'Remove one of the two or, if another object starts here, put a line with "---" before it.';
  throw new Unreadable(line, `repeats the key of line ${earlier.line}. ${cure}`);
}

function mergeSources(tree: Tree): Tree[] {
  const sources = Array.isArray(tree.value) ? [...(tree.children?.values() ?? [])] : [tree];
  if (sources.every((source) => isMapping(source.value))) return sources;
  throw new Unreadable(tree.line, 'merges something that is no mapping. Give "<<" a mapping, or a list of them.');
}

function branch(value: unknown, line: number, children: Map<PropertyKey, Tree>): Tree {
  const tree = { value, line, children, size: BYTES_PER_VALUE, depth: 1 };
  for (const [key, child] of children) {
    tree.size += String(key).length + child.size;
    tree.depth = Math.max(tree.depth, child.depth + 1);
  }
  return tree;
}
