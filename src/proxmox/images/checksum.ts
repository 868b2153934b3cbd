// The checksum that a distribution publishes beside its image.
import { publishedNameOf, type UrlImage } from '../../core/image.ts';
import { ReasonError } from '../../core/reasons.ts';

const LISTS = { sha512: 'SHA512SUMS', sha256: 'SHA256SUMS' } as const;

/** An image that has a checksum keeps it. */
export async function withChecksum(image: UrlImage): Promise<UrlImage> {
  if (image.checksum) return image;
  const name = publishedNameOf(image.url);
  for (const checksumType of ['sha512', 'sha256'] as const) {
    const list = await fetch(new URL(LISTS[checksumType], image.url), { signal: AbortSignal.timeout(20_000) })
      .then((response) => (response.ok ? response.text() : ''))
      .catch(() => '');
    const [, checksum] =
      [...list.matchAll(/^([0-9a-f]{64,128}) [ *](\S+)$/gm)].find(([, , file]) => file === name) ?? [];
    if (checksum) return { ...image, checksum, checksumType };
  }
  throw new ReasonError(
    'DownloadFailed',
    `${name} cannot be verified, since Slipway finds it in no SHA512SUMS or SHA256SUMS beside it. Give image.checksum, or let this computer reach ${new URL(image.url).host}.`,
  );
}
