import { defineQuery, defineSignal, log, setHandler } from '@temporalio/workflow';
import type { MachineReport } from '../../model/machine.ts';
import type { PoolRecord } from '../../model/pool-record.ts';
import { isReplicaCount, type PoolSignals } from '../../model/pool.ts';
import { acceptDelete, acceptReport, acceptScale, acceptSpec } from '../../pools/record.ts';
import type { Alarm } from './alarm.ts';

/** Handlers only change the record and wake the loop. Anyone can signal from the Temporal UI, so they check first. */
export function listen(pool: PoolRecord, alarm: Alarm, owner: { republish(): void }): void {
  const on = <Name extends keyof PoolSignals>(name: Name, handle: (...args: PoolSignals[Name]) => void): void =>
    setHandler(defineSignal<PoolSignals[Name], string>(name), (...args) => {
      handle(...args);
      alarm.ringForResync();
    });

  on('apply', (applied) => {
    const { template, zones, replicas } = applied?.spec ?? {};
    if (template?.vm && Array.isArray(zones) && isReplicaCount(replicas)) acceptSpec(pool, applied, Date.now());
    else log.warn('An apply signal without a spec was dropped');
  });
  on('scale', (replicas) => {
    if (isReplicaCount(replicas)) acceptScale(pool, replicas);
    else log.warn('A scale signal without a count of replicas was dropped');
  });
  on('retry', () => (pool.untold = { ...pool.untold, retry: true }));
  on('delete', (options) => acceptDelete(pool, options?.forget === true));
  on('report', () => owner.republish());
  setHandler(defineSignal<[MachineReport]>('machineReport'), (report) => {
    if (report?.ref && report.status) acceptReport(pool, report, Date.now());
    alarm.ring();
  });
  setHandler(defineQuery<PoolRecord>('record'), () => pool);
}
