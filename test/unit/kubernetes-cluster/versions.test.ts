// The expected results follow Kubernetes' version skew policy.
import { expect, test } from 'vitest';
import { whyNotRestorable } from '../../../src/core/kubernetes/backups.ts';
import { skewOf } from '../../../src/core/kubernetes/versions.ts';

const verdict = (text?: string) => (text ? expect.stringContaining(text) : undefined);

test.each([
  { name: 'allows the next patch', wanted: 'v1.34.4' },
  { name: 'allows an earlier patch', wanted: 'v1.34.1' },
  { name: 'allows the next minor version', wanted: 'v1.35.0' },
  { name: 'allows an upgrade to go on', wanted: 'v1.35.0', servers: ['v1.34.3', 'v1.35.0'] },
  { name: 'allows kubelets three minor versions behind', wanted: 'v1.35.0', workers: ['v1.32.9'] },
  { name: 'refuses kubelets four behind', wanted: 'v1.35.0', workers: ['v1.31.9'], want: 'A worker runs v1.31.9' },
  { name: 'refuses to skip a minor version', wanted: 'v1.36.0', want: 'Upgrade to v1.35 first' },
  { name: 'refuses a second upgrade during one', wanted: 'v1.36.0', servers: ['v1.34.3', 'v1.35.0'], want: 'v1.35' },
  { name: 'refuses an earlier minor version', wanted: 'v1.33.4', want: 'cannot go back' },
  { name: 'refuses servers older than a kubelet', wanted: 'v1.34.3', workers: ['v1.35.0'], want: 'cannot go back' },
])('a cluster of v1.34.3 $name', ({ wanted, servers = ['v1.34.3'], workers = ['v1.34.3'], want }) => {
  expect(skewOf(wanted, { servers, workers })).toEqual(verdict(want));
});

test.each([
  { wanted: 'v1.34.0' },
  { wanted: 'v1.35.2' },
  { wanted: 'v1.33.4', want: 'with version v1.34.3' },
  { wanted: 'v1.36.0', want: 'with version v1.34.3' },
])('a backup of v1.34.3 restores only its own minor version and the next: $wanted', ({ wanted, want }) => {
  expect(whyNotRestorable({ name: 'prod-1', version: 'v1.34.3' }, wanted)).toEqual(verdict(want));
});
