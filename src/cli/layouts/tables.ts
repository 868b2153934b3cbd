import { formatValue, type FieldChange } from '../../core/machine/field-changes.ts';
import { someOf } from '../../core/words.ts';
import type { Cluster } from '../../operations/clusters/get.ts';
import type { Host } from '../../operations/hosts/get.ts';
import type { StoredBackup } from '../../operations/kubernetes/index.ts';
import type { Volume } from '../../operations/volumes/get.ts';
import { formatTable } from '../table.ts';
import { formatDuration, clip } from '../text.ts';

/** Enough for a URL. `-o json` has every value whole. */
const VALUE_WIDTH = 100;

export const changeRows = (changes: FieldChange[]): string[][] =>
  changes.map(({ field, old, new: next, cost }) => [
    field,
    ...[old, next].map((value) => clip(formatValue(value), VALUE_WIDTH)),
    cost,
  ]);

/** Such as `pve1:8006`. */
export const hostsOf = (endpoints: string[]): string => endpoints.map((endpoint) => new URL(endpoint).host).join(',');

export function formatClusters(clusters: Cluster[], allNamespaces = false): string {
  const heading = ['NAMESPACE', 'NAME', 'ENDPOINTS', 'SECRET', 'MACHINES', 'POOLS'];
  const rows = clusters.map(({ namespace, name, endpoints, secret, machines, pools }) =>
    [namespace, name, hostsOf(endpoints), secret.name, machines, pools].map(String),
  );
  return formatTable([heading, ...rows].map((row) => row.slice(allNamespaces ? 0 : 1)));
}

/** Beyond this many, only `-o wide` names a host's machines. */
const NAMES_SHOWN = 4;

const gibibytes = (mebibytes: number): string => `${Math.round(mebibytes / 102.4) / 10}`;

function formatStorage({ name, sizeGiB, promisedGiB, overcommit }: Host['storages'][number]): string {
  const ratio = overcommit === false ? '(no bound)' : `× ${overcommit}`;
  return `${name} ${promisedGiB ?? '?'} of ${sizeGiB} GiB ${ratio}`;
}

export function formatHosts(hosts: Host[], { allNamespaces = false, wide = false }): string {
  const heading = [
    'NAMESPACE',
    'CLUSTER',
    'NAME',
    'STATE',
    'VCPUS',
    'MEMORY FREE',
    'DISKS PROMISED',
    'OTHERS',
    'MACHINES',
  ];
  const rows = hosts.map(
    ({ namespace, cluster, name, state, cordoned, cpus, memoryMiB, promised, storages, machines, otherGuests }) => [
      ...[namespace, cluster, name, cordoned ? `${state},cordoned` : state],
      cpus > 0 ? `${promised.cpus} on ${cpus}` : '-',
      cpus > 0 ? `${gibibytes(memoryMiB - promised.memoryMiB)} of ${gibibytes(memoryMiB)} GiB` : '-',
      storages.map(formatStorage).join(', ') || '-',
      String(otherGuests),
      someOf(machines, wide ? Infinity : NAMES_SHOWN) || '-',
    ],
  );
  return formatTable([heading, ...rows].map((row) => row.slice(allNamespaces ? 0 : 1)));
}

export function formatVolumes(volumes: Volume[], allNamespaces = false): string {
  const heading = ['NAMESPACE', 'NAME', 'STATE', 'MACHINE', 'SIZE', 'STORAGE', 'HOST', 'VMID', 'CLUSTER'];
  const rows = volumes.map(({ namespace, name, state, machine, size, storage, host, vmid, cluster }) =>
    [namespace, name, state, machine, size ?? '-', storage ?? '-', host, vmid, cluster].map(String),
  );
  return formatTable([heading, ...rows].map((row) => row.slice(allNamespaces ? 0 : 1)));
}

export function formatBackups(
  backups: StoredBackup[],
  { allNamespaces, wide }: { allNamespaces?: boolean; wide: boolean },
): string {
  const rows = backups.map(({ namespace, name, cluster, version, cause, bytes, takenAt, file }) => [
    ...[namespace, name, cluster, version, cause, `${(bytes / 2 ** 20).toFixed(1)}M`],
    ...[formatDuration(Date.now() - Date.parse(takenAt)), file],
  ]);
  const heading = ['NAMESPACE', 'NAME', 'KUBERNETES', 'VERSION', 'CAUSE', 'SIZE', 'AGE', 'FILE'];
  return formatTable([heading, ...rows].map((row) => row.slice(allNamespaces ? 0 : 1, wide ? undefined : -1)));
}
