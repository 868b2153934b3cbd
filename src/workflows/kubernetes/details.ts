// What the Temporal UI shows of a KubernetesCluster.
import { digestOf } from '../../core/digest.ts';
import type { KubernetesRecord, KubernetesStatus } from '../../core/kubernetes/record.ts';
import { countsOf } from '../../core/kubernetes/pools.ts';
import { poolsOf, type NamedPool } from '../../core/kubernetes/spec.ts';
import { escapeMarkdown, headline, paragraphs, progressBar } from '../../core/markdown.ts';
import { listPools, listWarnings } from '../pool/details.ts';

export function detailsOf(record: KubernetesRecord, status: KubernetesStatus): string {
  const { message, version, servers, workers, lastBackup, warnings } = status;
  const available = `${servers.available} of ${servers.replicas} servers and ${workers.available} of ${workers.replicas} workers available`;
  const waiting = poolsOf(record.spec).filter((pool) => awaitsVersion(record, pool));
  return paragraphs(
    `${headline(status)} · ${escapeMarkdown(version)} · ${available}`,
    upgradeOf(record),
    message && escapeMarkdown(message),
    listPools(record, new Map(waiting.map(({ name }) => [name, `waits for its turn to get ${version}`]))),
    listWarnings(warnings),
    lastBackup && `The last backup was taken at ${escapeMarkdown(lastBackup)}.`,
  );
}

/** Such a pool calls its members updated, since it has not been told of the new version. */
function awaitsVersion({ pools, spec }: KubernetesRecord, { name }: NamedPool): boolean {
  const given = pools[name]?.spec?.template.vm.kubeadm?.version;
  return !!given && given !== spec.version;
}

function upgradeOf(record: KubernetesRecord): string | undefined {
  const { spec, running, pools, deletion } = record;
  const old = [...new Set([...(running?.servers ?? []), ...(running?.workers ?? [])])].filter(
    (version) => version !== spec.version,
  );
  if (old.length === 0 || deletion) return undefined;
  const told = poolsOf(spec).filter((pool) => hasSpecInForce(record, pool));
  const updated = told.reduce((sum, { name }) => sum + (pools[name]?.status?.updated ?? 0), 0);
  const { replicas } = countsOf(record, poolsOf(spec));
  return `${progressBar(updated, replicas)} ${updated} of ${replicas} nodes updated. Some still run ${escapeMarkdown(old.join(' or '))}.`;
}

/** Until a pool has reported on the spec that it was given, its counts are those of the one before. */
function hasSpecInForce(record: KubernetesRecord, pool: NamedPool): boolean {
  const { spec, status } = record.pools[pool.name] ?? {};
  return !awaitsVersion(record, pool) && status?.specDigest === digestOf(spec);
}
