import { randomUUID } from 'node:crypto';
import type { ProxmoxClients } from '../clients/proxmox/index.ts';
import type { MachineSpec } from '../model/machine-spec.ts';
import type { MachineRecord } from '../model/machine.ts';
import { placeMachines, placementRequestOf } from '../proxmox/place.ts';
import { readCordons } from '../registry/cordons.ts';
import type { Session } from './session.ts';

/** Why no VM of `spec` could be built once the machine's own is gone. Undefined if one could, or if that is not known. */
export async function whySuccessorFails(
  session: Session,
  clients: ProxmoxClients,
  { ref, claim }: MachineRecord,
  spec: MachineSpec,
  alsoCordoned: string[] = [],
): Promise<string | undefined> {
  // Under another name, or it would find the VM that is there. What that VM's disks will free is not known.
  const asked = placementRequestOf({ ...ref, name: `${ref.name}/next` }, spec, randomUUID());
  const nothing = { cpus: 0, memoryBytes: 0, diskBytes: 0, otherDisks: [], bridges: [], pciMappings: [] };
  const demand = { ...asked.demand, diskBytes: 0, otherDisks: [] };
  const vmID = asked.rules.vmID === claim?.placement.vmid ? undefined : asked.rules.vmID;
  const temporal = await session.temporal();
  const [response] = await placeMachines(
    clients,
    {},
    [{ ...asked, demand, rules: { ...asked.rules, vmID }, suspects: [] }],
    {
      reservations:
        claim?.stage === 'seen' ? [{ machine: '', placement: claim.placement, demand: nothing, grows: true }] : [],
      cordonsOf: async (site) => [...(await readCordons(temporal, site)), ...alsoCordoned],
    },
  );
  const isCertain =
    response?.kind === 'refused' && ['NoHostFits', 'TemplateNotFound', 'VmidTaken'].includes(response.reason);
  return isCertain ? response.message.replace(' It is placed as soon as one does:', ' To make one fit,') : undefined;
}
