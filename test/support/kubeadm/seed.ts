import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parse, parseAllDocuments } from 'yaml';
import { partsOf, readIso } from '../iso.ts';

export type Seed = ReturnType<typeof readSeed>;

const SEALED = '/var/lib/slipway/sealed';
const SNAPSHOT = '/var/lib/slipway/snapshot.db';

/** What the guest finds in /sys/class/dmi/id/product_serial. */
export function serialOf({ config }): string {
  const [, serial = ''] = /\bserial=([^,]+)/.exec(config.smbios1) ?? [];
  return /\bbase64=1/.test(config.smbios1) ? atob(serial) : serial;
}

/** Runs the seed's own unseal.sh on the files that cloud-init has written. */
function unseal(written: Record<string, Buffer>, serial: string): Record<string, Buffer> {
  const sealed = Object.keys(written).flatMap((path) => (path.startsWith(SEALED) ? path.slice(SEALED.length) : []));
  if (sealed.length === 0) return {};
  const root = mkdtempSync(join(tmpdir(), 'slipway-seed-'));
  try {
    for (const [path, content] of Object.entries({ ...written, '/serial': `${serial}\n` })) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), content);
    }
    const paths = ['/usr/local/lib/slipway/unseal.sh', '/serial', SEALED, '/'].map((path) => join(root, path));
    execFileSync('bash', paths, { stdio: 'pipe' });
    return Object.fromEntries(sealed.map((path) => [path, readFileSync(join(root, path))]));
  } finally {
    rmSync(root, { recursive: true });
  }
}

const readable = (data: Buffer) => String(data[0] === 0x1f && data[1] === 0x8b ? gunzipSync(data) : data);

/** What cloud-init and the first script would leave in the guest, and what it would run. */
export function readSeed(iso: Uint8Array, serial: string) {
  const { files: inIso } = readIso(iso);
  const configs = ['user-data', 'vendor-data']
    .flatMap((name) => (inIso[name] ? partsOf(inIso[name]).map(String) : []))
    .filter((part) => part.startsWith('#cloud-config'))
    .map((part) => parse(part) ?? {});
  const copies = JSON.stringify(configs.map(({ bootcmd }) => bootcmd)).matchAll(
    /cp \/run\/slipway-seed\/(\S+) (\S+);/g,
  );
  const written: Record<string, Buffer> = Object.fromEntries([
    ...[...copies].map(([, name, path]) => [path, inIso[name]]),
    ...configs
      .flatMap(({ write_files = [] }) => write_files)
      .map(({ path, content, encoding }) => [path, Buffer.from(content, encoding === 'b64' ? 'base64' : 'utf8')]),
  ]);
  const { [SNAPSHOT]: snapshot, ...opened } = unseal(written, serial);
  const files: Record<string, string> = Object.fromEntries(
    [...Object.entries(written).filter(([path]) => !path.startsWith(SEALED)), ...Object.entries(opened)].map(
      ([path, content]) => [path, String(content)],
    ),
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
    ...{ files, settings, address, serial },
    action: command.at(-1) as 'bake' | 'found' | 'join',
    registration: documents.find(({ nodeRegistration }) => nodeRegistration)?.nodeRegistration,
    cluster: documents.find(({ kind }) => kind === 'ClusterConfiguration'),
    discovery: parse(files['/etc/slipway/discovery.conf'] ?? ''),
    snapshot: settings.RESTORES ? snapshot : undefined,
    /** All that the ISO alone gives away. */
    text: JSON.stringify([configs, [inIso, written].flatMap(Object.values).map(readable)]),
  };
}
