import type { MachineRecord } from '../core/machine/record.ts';
import type { MachineSpec } from '../core/machine/spec.ts';
import { explained } from '../core/reasons.ts';
import { diskBytesOfVm } from '../core/scheduler/demand.ts';
import { inPlaceOf } from '../core/scheduler/overcommit.ts';
import type { ProxmoxClients } from '../proxmox/client/index.ts';
import { placeSuccessors } from '../proxmox/hosts/successors.ts';
import { readCordons } from '../temporal/records.ts';
import type { Session } from './session.ts';

/** Why no VM of `spec` could be built once the machine's own is gone. Undefined if one could, or if that is not known. */
export async function whySuccessorFails(
  session: Session,
  clients: ProxmoxClients,
  { ref, claim, spec: former }: MachineRecord,
  spec: MachineSpec,
  alsoCordoned: string[] = [],
): Promise<string | undefined> {
  const temporal = await session.temporal();
  const successors = [{ spec: inPlaceOf(diskBytesOfVm(former.vm), spec), count: 1 }];
  const succession = { ref, successors, going: claim?.stage === 'seen' ? [claim.placement] : [] };
  const cordonsOf = async (site: string): Promise<string[]> => [
    ...(await readCordons(temporal, site)),
    ...alsoCordoned,
  ];
  const why = await placeSuccessors(clients, {}, succession, cordonsOf).then(() => undefined, explained);
  return why && ['NoHostFits', 'TemplateNotFound', 'VmidTaken'].includes(why.reason) ? why.message : undefined;
}
