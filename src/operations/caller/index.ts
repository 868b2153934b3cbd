// What an operation needs of the computer that asked for it. Under `slipway server`, that is not the one it runs on.
import type { Manifests } from '../../integrations/manifests.ts';
import type { LocalFiles } from '../../manifests/local-files.ts';
import type { CallersCommand } from './command.ts';
import type { GivenFiles, ManifestInput } from './manifests.ts';

export interface Caller {
  readManifests(options: { files: ManifestInput[]; env?: boolean }): Promise<GivenFiles>;
  /** Lets `parse` read the files that the manifests name. It may be called more than once. */
  withNamedFiles(given: GivenFiles, parse: (files: LocalFiles) => Manifests): Promise<Manifests>;
  /** Makes sure that the worker can read these image files, of those that the manifests named. */
  bringImages(urls: string[]): Promise<void>;
  exists(path: string): Promise<boolean>;
  /** `work` gets a path here that has the content of the caller's file. */
  withFile<T>(path: string, work: (here: string) => Promise<T>): Promise<T>;
  /** Copies a file of the home to a new one of the caller's. */
  deliver(here: string, path: string): Promise<void>;
  /** The command of the maintenance that has this queue. */
  command(site: string, queue: string): CallersCommand;
}
