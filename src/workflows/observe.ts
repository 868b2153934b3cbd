import { proxyActivities, setCurrentDetails } from '@temporalio/workflow';
import type { ProxmoxActivities } from '../activities/proxmox.ts';
import { OBSERVATION } from './retries.ts';

/** One per source; its workers keep it running. It holds no state, so its history never grows. */
export async function observe(): Promise<void> {
  setCurrentDetails('Reads each Proxmox cluster every 10 s, and signals the machines whose VMs have changed.');
  await proxyActivities<ProxmoxActivities>({ ...OBSERVATION, summary: 'Watch all built machines' }).watchMachines();
}
