import { constants, existsSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { StoredCommand } from './command.ts';
import type { Caller } from './index.ts';
import { localFilesOf, readManifestFiles } from './manifests.ts';

/** The caller is this process. */
export const localCaller = (env: NodeJS.ProcessEnv): Caller => ({
  readManifests: (options) => readManifestFiles(options.files, options.env ? env : undefined),
  withNamedFiles: (given, parse) => Promise.resolve(parse(localFilesOf(given))),
  bringImages: () => Promise.resolve(),
  exists: (path) => Promise.resolve(existsSync(path)),
  withFile: (path, work) => work(resolve(path)),
  deliver: (here, path) => copyFile(here, path, constants.COPYFILE_EXCL),
  command: (site, queue) => new StoredCommand(env, site, queue),
});
