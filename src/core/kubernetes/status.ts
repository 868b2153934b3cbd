// What a KubernetesCluster shows of itself after a round.
import { digestOf } from '../digest.ts';
import type { Shortfall } from '../pool/owner.ts';
import { countsOf, templatesOf } from './pools.ts';
import type { KubernetesRecord, KubernetesStatus } from './record.ts';
import { rangesOf } from './spec.ts';

export const founderOf = ({ life }: KubernetesRecord): KubernetesStatus['founder'] =>
  life?.is === 'founding' ? { name: life.founder, backup: life.backup } : undefined;

export const pausedMessage = ({ ref }: KubernetesRecord): string =>
  `No node is upgraded, replaced or healed until \`slipway resume kubernetes/${ref.name}\`.`;

export function statusOf(
  cluster: KubernetesRecord,
  shortfall: Shortfall | undefined,
  warnings: string[],
): KubernetesStatus {
  const { spec, deletion, undertaking = 'Updating', paused, pools, running, templates, lastNumbers } = cluster;
  const calm = paused ? { reason: 'Paused', message: pausedMessage(cluster) } : { reason: null, message: null };
  // A pool that waits would name only itself to be resumed.
  const { reason, message } = !shortfall || (paused && shortfall.reason === 'Paused') ? calm : shortfall;
  const ofPools = Object.entries(pools).flatMap(([name, { status }]) =>
    [...(status?.warnings ?? []), ...(status?.reason === 'SpreadBroken' ? [status.message] : [])].map(
      (warning) => `pool/${name}: ${warning}`,
    ),
  );
  return {
    phase: deletion ? 'Deleting' : !shortfall ? 'Ready' : shortfall.stuck ? 'Halted' : undertaking,
    ...{ reason, message, cluster: spec.servers.spec.template.cluster.name, version: spec.version, running },
    api: spec.network.api,
    ranges: rangesOf(spec),
    servers: countsOf(cluster, [spec.servers]),
    workers: countsOf(cluster, spec.workers),
    ...{ founder: founderOf(cluster), paused, pools: Object.keys(lastNumbers) },
    templates: [...new Set([...templates, ...(deletion ? [] : templatesOf(spec))].map(digestOf))],
    specDigest: digestOf(spec),
    warnings: [...warnings, ...(deletion ? [] : ofPools)],
  };
}
