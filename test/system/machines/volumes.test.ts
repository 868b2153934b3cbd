// Named disks, which outlive their VMs.
import { describe, expect, test } from 'vitest';
import { auditLab, labForFile } from '../../support/lab.ts';
import { ROUTES, SHARED_STORAGES } from '../../support/site.ts';
import { dataIn, dataOf, holdersOf, keptData } from '../../support/volumes.ts';

const lab = labForFile();

const data = { name: 'data', size: '5G' };
const db = (extraDisks: object[] = [data], more = {}) => ({ db: { hardware: { disk: '10G', extraDisks }, ...more } });

describe.concurrent('a volume', () => {
  test('on local storage outlives delete and replace, and ties its machine to its host', async () => {
    const site = await lab.site();
    await site.apply(db([data, { size: '1G' }], { node: 'pve3' }));
    const mine = dataOf(site, 'db');
    expect(mine).toBeDefined();

    expect(await site.delete(['db'])).toEqual(['done']);
    expect(site.vms()).toMatchObject([{ node: 'pve3', status: 'stopped', config: { protection: '1' } }]);
    expect([keptData(site), site.files().length]).toEqual([[mine], 1]);
    expect([site.requests(ROUTES.shutdown).length, site.requests(ROUTES.stop).length]).toEqual([1, 0]);

    const larger = db([{ ...data, size: '8G' }]);
    expect(await site.apply(larger)).toMatchObject([{ phase: 'Running', host: 'pve3' }]);
    expect([dataOf(site, 'db'), holdersOf(site)]).toEqual([mine, []]);
    expect(site.vm('db').config.scsi1).toContain('size=8G');
    expect(await site.diff(larger)).toEqual([]);

    const { smbios1 } = site.vm('db').config;
    await site.run('replace', { names: ['db'] });
    expect(site.vm('db').config.smbios1).not.toBe(smbios1);
    expect([dataOf(site, 'db'), holdersOf(site)]).toEqual([mine, []]);
  });

  test('on shared storage comes back on another host', async () => {
    const site = await lab.site({ storages: SHARED_STORAGES });
    await site.apply(db([{ ...data, storage: 'zeph' }], { node: 'pve1' }));
    const mine = dataOf(site, 'db');
    await site.delete(['db']);
    expect(await site.apply(db([{ ...data, storage: 'zeph' }], { node: 'pve2' }))).toMatchObject([
      { phase: 'Running' },
    ]);
    expect([dataOf(site, 'db'), holdersOf(site)]).toEqual([mine, []]);
  });

  test('is made of a disk that exists, and loses nothing however the list is edited', async () => {
    const site = await lab.site();
    const [scratch, logs] = [{ size: '1G' }, { name: 'logs', size: '2G' }];
    await site.apply(db([{ size: '5G' }, scratch]));
    const [mine, other] = ['scsi1', 'scsi2'].map((drive) => dataIn(site, site.vm('db'), drive));
    const edit = async (disks: object[]) => {
      expect(await site.apply(db(disks))).toMatchObject([{ phase: 'Running', reason: null }]);
      expect(await site.diff(db(disks))).toEqual([]);
      expect(dataIn(site, site.vm('db'), 'scsi2')).toBe(other);
    };

    await edit([data, scratch]);
    expect(dataOf(site, 'db')).toBe(mine);
    await edit([logs, scratch, data]);
    const itsLogs = dataOf(site, 'db', 'logs');
    await edit([data, logs, scratch]);
    expect([dataOf(site, 'db'), dataOf(site, 'db', 'logs')]).toEqual([mine, itsLogs]);
    for (const changed of [{ ...data, name: 'other' }, { size: '5G' }])
      await expect(site.apply(db([changed, logs, scratch]))).rejects.toThrow(/known by its name/);

    await edit([logs, scratch]);
    expect([dataOf(site, 'db'), keptData(site)]).toEqual([undefined, [mine]]);
    await edit([logs, scratch, data]);
    expect([dataOf(site, 'db'), keptData(site)]).toEqual([mine, []]);
    expect(site.requests(ROUTES.start)).toHaveLength(1);
  });
});

auditLab(lab);
