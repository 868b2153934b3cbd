// The files that a manifest names by path. Whoever reads manifests gives access to them, or does not.
import type { Report } from './problems.ts';

export interface LocalFiles {
  /** A path is relative to the manifest of `report`, which is told if the file cannot be read. */
  find(path: string, report: Report): LocalFile | undefined;
}

export interface LocalFile {
  url: string;
  size: number;
  read(): Uint8Array;
  sha256(): string;
}

/** Only an image may be larger. */
export const MAX_FILE_MIB = 16;

export const FILES_ONLY = 'is taken only from a manifest that is given to `slipway apply`.';
