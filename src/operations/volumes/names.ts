/** Undefined unless `text` is such as `volume/db-data`. */
export const volumeNamedBy = (text: string): string | undefined => /^volumes?\/(.*)$/i.exec(text)?.[1];

export const namesVolumes = (names: string[] = []): names is `volume/${string}`[] =>
  names.some((text) => volumeNamedBy(text) !== undefined);
