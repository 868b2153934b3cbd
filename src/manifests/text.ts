/** A fault that ends the reading of a file or of a document. */
export class Unreadable extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

/** Reads UTF-8 or UTF-16, with or without byte order marks, and makes every line end in LF. */
export function decodeText(bytes: Uint8Array): string {
  const encoding = encodingOf(bytes);
  // Files that were joined with `cat` have a mark at the start of each part.
  const tidy = (text: string): string => text.replace(/\r\n?/g, '\n').replace(/^\uFEFF/gm, '');
  const text = tidy(new TextDecoder(encoding).decode(bytes));
  const lineAt = (offset: number): number => text.slice(0, offset).split('\n').length;
  if (text.includes('\uFFFD') && !isValid(bytes, encoding)) {
    throw new Unreadable(lineAt(text.indexOf('\uFFFD')), 'is not valid UTF-8 or UTF-16. Save the file as UTF-8.');
  }
  const control = text.search(/[^\P{Cc}\t\n\x7f-\x9f]/u);
  if (control < 0) return text;
  throw new Unreadable(lineAt(control), 'holds a control character. Remove it, and save the file as UTF-8 text.');
}

/** A manifest starts with an ASCII character, so without a mark a zero byte gives UTF-16 away. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || second === 0) return 'utf-16le';
  return (first === 0xfe && second === 0xff) || first === 0 ? 'utf-16be' : 'utf-8';
}

function isValid(bytes: Uint8Array, encoding: string): boolean {
  try {
    new TextDecoder(encoding, { fatal: true }).decode(bytes);
    return true;
  } catch {
    return false;
  }
}
