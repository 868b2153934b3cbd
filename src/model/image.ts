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
