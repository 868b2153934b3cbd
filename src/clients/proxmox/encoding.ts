import { randomUUID } from 'node:crypto';

export type Params = Record<string, string | number | boolean | undefined>;

export interface Body {
  type: string;
  bytes: Buffer;
}

const wireValue = (value: string | number | boolean): string => String(typeof value === 'boolean' ? +value : value);

const definedEntries = (params: Params): [string, string][] =>
  Object.entries(params).flatMap(([key, value]) => (value === undefined ? [] : [[key, wireValue(value)]]));

/** Escapes `;`, `+` and `=` too, all of which Proxmox's parser would act on. */
export const encodeParams = (params: Params): string => new URLSearchParams(definedEntries(params)).toString();

export const formBody = (params: Params): Body => ({
  type: 'application/x-www-form-urlencoded',
  bytes: Buffer.from(encodeParams(params)),
});

/** Written by hand because Proxmox wants the parts in order, the file last, and a length rather than chunks. */
export function multipartBody(fields: Params, file: { name: string; bytes: Uint8Array }): Body {
  const boundary = randomUUID();
  const header = (name: string): string => `--${boundary}\r\nContent-Disposition: form-data; name="${name}"`;
  const head = [
    ...definedEntries(fields).map(([name, value]) => `${header(name)}\r\n\r\n${value}\r\n`),
    `${header('filename')}; filename="${file.name}"\r\nContent-Type: application/octet-stream\r\n\r\n`,
  ];
  return {
    type: `multipart/form-data; boundary=${boundary}`,
    bytes: Buffer.concat([Buffer.from(head.join('')), file.bytes, Buffer.from(`\r\n--${boundary}--\r\n`)]),
  };
}

/** Writes `first,key=value,...`. The format has no quoting, so a comma would smuggle in another option. */
export function formatProperties(first: string | undefined, properties: Params = {}): string {
  const parts = [...(first ? [first] : []), ...definedEntries(properties).map(([key, value]) => `${key}=${value}`)];
  const unsafe = parts.find((part) => part.includes(','));
  if (unsafe) throw new Error(`A Proxmox option cannot hold a comma: ${unsafe}`);
  return parts.join(',');
}

/** Reads a property string. A part with no key goes under `defaultKey`. */
export function parseProperties(text: string | undefined, defaultKey: string): Record<string, string | undefined> {
  const entries = (text ?? '')
    .split(',')
    .filter(Boolean)
    .map((part): [string, string] => {
      const cut = part.indexOf('=');
      return cut < 0 ? [defaultKey, part] : [part.slice(0, cut), part.slice(cut + 1)];
    });
  return Object.fromEntries(entries);
}
