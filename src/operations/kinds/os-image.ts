import type { ObjectRef } from '../../model/ids.ts';
import type { OSImageRecord, OSImageSummary } from '../../model/os-image.ts';
import type { Kind } from './kind.ts';

const clustersOf = ({ clusters }: OSImageSummary): string | undefined =>
  clusters ? `${clusters.ready}/${clusters.desired}` : undefined;

export const osimages: Kind<ObjectRef, OSImageSummary, OSImageRecord> = {
  name: 'osimage',
  plural: 'osimages',
  workflowType: 'managedOSImage',
  columns: [
    { title: 'PHASE', value: ({ phase }) => phase },
    { title: 'REASON', value: ({ reason }) => reason },
    { title: 'VERSION', value: ({ version }) => version },
    { title: 'CLUSTERS', value: clustersOf },
    { title: 'IMAGE', wide: true, value: ({ image }) => image },
    { title: 'BUNDLE', wide: true, value: ({ bundle }) => bundle },
    { title: 'PLAN', wide: true, value: ({ plan }) => plan },
  ],
  ownerOf: () => undefined,
  stateOf({ phase }) {
    if (phase === 'Delivered' || phase === 'Idle') return 'done';
    return ['Failed', 'Held', 'Paused'].includes(phase) ? 'failed' : 'waiting';
  },
  progressOf: (status) => clustersOf(status) ?? '',
  // It follows every change by itself, so there is never anything to retry.
  afterRetry: () => undefined,
  secretsOf: () => [],
  ownSecrets: () => [],
  sections: ({ status }) => [
    {
      title: 'Clusters that are not ready',
      table: [
        ['CLUSTER', 'STATE', 'MESSAGE'],
        ...(status?.notReady ?? []).map(({ cluster, state, message }) => [cluster, state, message]),
      ],
    },
  ],
};
