import { gunzipSync } from 'node:zlib';
import { parse, parseAllDocuments } from 'yaml';
import { partsOf, readIso } from '../iso.ts';

export type Seed = ReturnType<typeof readSeed>;

/** What cloud-init would leave in the guest, and what it would run. */
export function readSeed(iso: Uint8Array) {
  const { files: inIso } = readIso(iso);
  const configs = ['user-data', 'vendor-data']
    .flatMap((name) => (inIso[name] ? partsOf(inIso[name]).map(String) : []))
    .filter((part) => part.startsWith('#cloud-config'))
    .map((part) => parse(part) ?? {});
  const files: Record<string, string> = Object.fromEntries(
    configs.flatMap(({ write_files = [] }) => write_files).map(({ path, content }) => [path, content]),
  );
  const settings = Object.fromEntries(
    [...files['/etc/slipway/settings'].matchAll(/^(\w+)='(.*)'$/gm)].map(([, key, value]) => [key, value]),
  );
  const documents = parseAllDocuments(files['/etc/slipway/kubeadm.yaml'] ?? '').map((one) => one.toJS());
  const command = configs.flatMap(({ runcmd = [] }) => runcmd).find((words) => /main\.sh$/.test(words.at(-2)));
  // The stand-ins listen at this address and call others there, so no other kind will do.
  const [, address] = /\b(127(?:\.\d+){3})\/\d+/.exec(String(inIso['network-config'])) ?? [];
  if (!address || (settings.API && !settings.API.startsWith('127.')))
    throw new Error('A simulated guest needs a loopback address.');
  return {
    ...{ files, settings, address },
    action: command.at(-1) as 'bake' | 'found' | 'join',
    registration: documents.find(({ nodeRegistration }) => nodeRegistration)?.nodeRegistration,
    cluster: documents.find(({ kind }) => kind === 'ClusterConfiguration'),
    discovery: parse(files['/etc/slipway/discovery.conf'] ?? ''),
    snapshot: settings.RESTORES ? gunzipSync(inIso['snapshot.gz']) : undefined,
    /** All that the guest can read. */
    text: JSON.stringify([configs, Object.values(inIso).map(String)]),
  };
}
