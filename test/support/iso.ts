const SECTOR = 2048;

const fromUcs2 = (bytes: Buffer) => Buffer.from(bytes).swap16().toString('utf16le');

/** The label and the root directory's files of an ISO, by their Joliet names. */
export function readIso(bytes: Uint8Array) {
  const image = Buffer.from(bytes);
  const extent = (record: Buffer) =>
    image.subarray(record.readUInt32LE(2) * SECTOR).subarray(0, record.readUInt32LE(10));
  let descriptor = image.subarray(16 * SECTOR);
  for (; descriptor[0] !== 2; descriptor = descriptor.subarray(SECTOR)) {
    if (descriptor.toString('latin1', 1, 6) !== 'CD001') throw new Error('This is not an ISO with a Joliet tree.');
  }
  const files: Record<string, Buffer> = {};
  for (let record = extent(descriptor.subarray(156)); record[0]; record = record.subarray(record[0])) {
    const isDirectory = record[25] & 2;
    if (!isDirectory) files[fromUcs2(record.subarray(33, 33 + record[32]))] = extent(record);
  }
  return { label: fromUcs2(descriptor.subarray(40, 72)).trim(), files };
}

/** The decoded parts of a seed's `user-data` or `vendor-data`, in order. Data that is no archive is its own one part. */
export function partsOf(data: Buffer) {
  const text = data.toString('latin1');
  const boundary = /^Content-Type: multipart\/mixed; boundary="(.+)"/.exec(text)?.[1];
  if (!boundary) return [data];
  const parts = text.split(`\n--${boundary}`).slice(1, -1);
  return parts.map((part) => Buffer.from(part.slice(part.indexOf('\n\n')), 'base64'));
}
