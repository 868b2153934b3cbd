// How a machine gets a place. One `placement` workflow for each site keeps a ledger, and all talk is by signal.
//
// 1. The machine sends `question` with its request. The ledger answers waiting machines in batches, from one inventory:
//    with a place, with the VMs that carry the machine's tag already, or with the reason why no host fits.
// 2. A place is a lease. Its holder sends `hold` with its whole state now and then, so a lease outlives a terminated
//    ledger, and a terminated holder's lease runs out.
// 3. When the machine is ready to copy a disk, its `hold` says `wantsSlot`. The ledger answers once the storage has one
//    of its build slots free.
// 4. After the create, a last `hold` says `built`. That frees the slot, and keeps the room counted until the inventory
//    shows the VM. A machine that built nothing sends `release`.
//
// A VM that is to grow or move asks in the same way, and needs no slot. While a growth waits for a restart, its `hold`
// says `pending`, and lasts until the machine says otherwise.
//
// `quarantine` keeps a VMID from being given out while a request for it may still run. The ledger is only an aid: what
// stops two machines from sharing a VMID is that Proxmox refuses the second create.
import type { SharedWorkflow } from '../../activities/signals.ts';
import type { Site } from '../../model/requests.ts';

export const ledgerOf = ({ source, site }: Site): SharedWorkflow => ({
  type: 'placement',
  id: `placement/${source}/${site}`,
  summary: `Places machines on ${site}`,
});

export const slotIdOf = (leaseId: string): string => `${leaseId}/slot`;
