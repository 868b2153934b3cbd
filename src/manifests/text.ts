import { createTextFileResource } from 'cspell-io';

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
  const file = createTextFileResource({ url: new URL('file:///'), content: new Uint8Array(bytes) });
  // The library would unpack it, to any size.
  if (file.gz) throw new Unreadable(1, NOT_TEXT);
  const decoded = file.getText();
  // Files that were joined with `cat` have a mark at the start of each part.
  const text = decoded.replace(/\r\n?/g, '\n').replace(/^\uFEFF/gm, '');
  const lineAt = (offset: number): number => text.slice(0, offset).split('\n').length;
  const replaced = text.indexOf('\uFFFD');
  if (replaced >= 0 && !isLossless(decoded, bytes)) throw new Unreadable(lineAt(replaced), NOT_TEXT);
  const control = text.search(/[^\P{Cc}\t\n\x7f-\x9f]/u);
  if (control < 0) return text;
  throw new Unreadable(lineAt(control), 'holds a control character. Remove it, and save the file as UTF-8 text.');
}

/** The library puts U+FFFD for a broken byte. Only if the file itself has that character does the text encode back. */
function isLossless(text: string, bytes: Uint8Array): boolean {
  const encodings = [Buffer.from(text), Buffer.from(text, 'utf16le'), Buffer.from(text, 'utf16le').swap16()];
  return encodings.some((encoded) => encoded.equals(bytes.subarray(-encoded.length)));
}
