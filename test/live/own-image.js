import { randomInt } from 'node:crypto';

/**
 * Slipway shares a download, and the template made of it, with every machine that names the same image. So the run
 * spells the URL in a way that fetches the same file, and that Slipway takes for another image.
 */
export function ownImage({ url: text, checksum }, runName) {
  const url = new URL(text);
  // With a checksum, only the file's name counts. Without one, the whole URL does.
  if (checksum) url.pathname = url.pathname.replace(/[^/]+?(?=(\.\w+)?$)/, respell);
  else url.hash = runName;
  return { url: url.href, checksum };
}

/** To a web server, `%75bu%6Etu` is `ubuntu`. The first letter sets it apart from users, and the rest from other runs. */
function respell(stem) {
  let letters = 0;
  return stem.replace(/%..|\w/g, (one) => {
    if (one.length > 1) return one;
    const escapes = ++letters === 1 || (letters <= 24 && randomInt(2) === 0);
    return escapes ? `%${one.charCodeAt(0).toString(16).toUpperCase()}` : one;
  });
}
