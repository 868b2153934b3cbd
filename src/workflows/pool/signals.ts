import { overridesProtection, PROTECTED } from '../../machines/deletion.ts';
import { isProtected } from '../../model/machine-spec.ts';
import type { DeleteRequest } from '../../model/machine.ts';
import type { PoolRecord } from '../../model/pool-record.ts';
import { SIGNALS } from '../../model/schemas/signals.ts';
import { acceptConnection, acceptDelete, acceptReport, acceptScale, acceptSpec } from '../../pools/record.ts';
import { onQuery, onSignal, refuseOtherSignals } from '../doors.ts';
import type { Alarm } from './alarm.ts';

/** Handlers only change the record and wake the loop. */
export function listen(pool: PoolRecord, alarm: Alarm, owner: { republish(): void }): void {
  const waking = { afterwards: () => alarm.ringForResync() };
  const objection = (request?: DeleteRequest | null): string | undefined =>
    isProtected(pool.spec.template) && !pool.deleting && !overridesProtection(request) ? PROTECTED : undefined;

  onSignal(SIGNALS.applyPool, (applied) => acceptSpec(pool, applied, Date.now()), waking);
  onSignal(SIGNALS.connection, (change) => acceptConnection(pool, change), waking);
  onSignal(SIGNALS.scale, (replicas) => acceptScale(pool, replicas), waking);
  onSignal(SIGNALS.retry, () => (pool.untold = { ...pool.untold, retry: true }), waking);
  onSignal(SIGNALS.delete, (request) => acceptDelete(pool, request?.forget === true, request?.unprotect), {
    ...waking,
    objection,
  });
  onSignal(SIGNALS.report, () => owner.republish(), waking);
  onSignal(SIGNALS.machineReport, (report) => acceptReport(pool, report, Date.now()), {
    afterwards: () => alarm.ring(),
  });
  refuseOtherSignals('It takes `retry`, `scale` and `delete`. To keep the VMs, send `delete` with {"forget": true}.');
  onQuery('record', 'All that the pool knows', () => pool);
}
