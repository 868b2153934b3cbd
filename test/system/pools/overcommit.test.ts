// The bound on what a thin storage is promised refuses new disks, and strands nothing that a site has already.
import { describe, test } from 'vitest';
import { formatHosts } from '../../../src/cli/layouts/tables.ts';
import { labForFile } from '../../support/lab.ts';
import { builtPool, onImage } from '../../support/pools.ts';

const lab = labForFile();

const thinHost = (sizeGiB: number) => ({
  nodes: [{ name: 'pve1' }],
  storages: [
    { name: 'local', type: 'dir', content: ['iso', 'import'] },
    { name: 'disks', type: 'lvmthin', content: ['images'], sizeGiB },
  ],
});
const withDisk = (disk: string) => ({ hardware: { memory: 1024, disk } });

describe.concurrent('a thin storage', () => {
  test('counts built disks whole, and takes more once the ratio is raised', async ({ expect }) => {
    const guests = [{ vmid: 500, config: { scsi0: 'disks:vm-500-disk-0,size=8G' } }];
    const site = await lab.site({ ...thinHost(100), guests });
    const storages = async () => formatHosts(await lab.slipway.get('hosts', { namespace: site.namespace }), {});
    await site.apply({ a: withDisk('80G') });
    expect(await storages()).toContain('disks 88 of 100 GiB × 2');

    site.clusterAnnotations['slipway/disk-overcommit'] = '0.9';
    const machines = { a: withDisk('80G'), b: withDisk('5G') };
    await site.apply(machines, { wait: 'none' });
    await site.reaches('b', { message: expect.stringContaining('(88 GiB promised of 100 GiB × 0.9), needs 5 GiB') });

    site.clusterAnnotations['slipway/disk-overcommit'] = '3';
    expect(await site.apply(machines)).toMatchObject([{ phase: 'Running' }, { phase: 'Running' }]);
    expect(await storages()).toContain('disks 93 of 100 GiB × 3');
  });

  test('beyond its bound lets a machine be replaced, but not by one with a larger disk', async ({ expect }) => {
    const site = await lab.site(thinHost(500));
    site.clusterAnnotations['slipway/disk-overcommit'] = '0.1';
    await site.apply({ a: withDisk('40G') });
    site.sim.addVolume({ volid: 'disks:vm-999-disk-0', sizeGiB: 100 });
    const replace = async (disk: string) =>
      (await site.run('replace', { names: ['a'], files: site.filesOf({ a: withDisk(disk) }) }))[0].item;
    expect(await replace('40G')).toMatchObject({ phase: 'Running', reason: null });
    const { smbios1 } = site.vm('a').config;
    expect(await replace('41G').catch((error) => error)).toMatchObject({
      message: expect.stringContaining('promised'),
    });
    expect(site.vm('a').config.smbios1).toBe(smbios1);
  });

  test.for([1, 0])('beyond its bound lets a pool roll with a surge of %d, but not grow', async (maxSurge, context) => {
    const annotations = { 'slipway/disk-overcommit': '0.25' };
    const pool = { replicas: 1, annotations, rollingUpdate: { maxSurge, maxUnavailable: 1 - maxSurge } };
    const { site, apply, scale, status } = await builtPool(lab, pool, thinHost(1000));
    site.sim.addVolume({ volid: 'disks:vm-999-disk-0', sizeGiB: 300 });
    context.expect(await apply({ spec: onImage('next') })).toMatchObject({ item: { phase: 'Ready', updated: 1 } });
    await scale(2, { wait: 'none' });
    await context.expect.poll(async () => (await status()).message).toContain('410 GiB promised of 1000 GiB × 0.25');
  });
});
