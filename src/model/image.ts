export type ImageFormat = 'qcow2' | 'raw' | 'vmdk';

export interface UrlImage {
  url: string;
  /** Lower-case hex. */
  checksum?: string;
  checksumType?: 'md5' | 'sha1' | 'sha224' | 'sha256' | 'sha384' | 'sha512';
  format: ImageFormat;
}

export interface CatalogueImage {
  name: string;
  version: string;
  /** Overrides the format of the catalogue's entry. */
  format?: ImageFormat;
}

export interface TemplateImage {
  /** A VMID or a name. */
  template: number | string;
}

/** `cache: template` imports the image once per storage into a template, and makes linked clones of that. */
export type ImageSpec = ((UrlImage | CatalogueImage) & { cache?: 'template' }) | TemplateImage;

export type ResolvedImage = (UrlImage & { cache?: 'template' }) | TemplateImage;

export interface CatalogueEntry extends UrlImage {
  name: string;
  version: string;
}

export interface ImagePlace {
  host: string;
  storage: string;
}

/** The catalogue decides. `remembered` is what this image last resolved to, for a version that has been dropped. */
export function resolve(
  image: ImageSpec,
  catalogue: CatalogueEntry[],
  remembered?: ResolvedImage,
): ResolvedImage | undefined {
  if (!('name' in image)) return image;
  const entry = catalogue.find(({ name, version }) => name === image.name && version === image.version);
  if (!entry) return remembered;
  const { url, checksum, checksumType, format } = entry;
  return { url, checksum, checksumType, format: image.format ?? format, cache: image.cache };
}
