// If one of these fails, the code broke what a release promised. Mend the code: the recorded data never changes.
import { beforeAll, describe, expect, test } from 'vitest';
import { lost, recorded, releases } from '../../release/releases.ts';
import { takeTour } from '../../release/tour.ts';

describe.each(releases)('the manifests of release %s', (release) => {
  const before = recorded(release, 'tour.json');
  let now;
  beforeAll(async () => void (now = await takeTour(release)), 600_000);

  test('leave the same marks on Proxmox', () => {
    expect(now.marks).toEqual(before.marks);
  });

  test.each(Object.keys(before.names))('show all the %s that they did', (list) => {
    expect(lost(before.names[list], now.names[list])).toEqual([]);
  });
});
