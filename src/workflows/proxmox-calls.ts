// One try of one activity that calls Proxmox. `summary` names it in the Temporal UI.
import { proxyActivities, proxyLocalActivities } from '@temporalio/workflow';
import type { ProxmoxActivities } from '../activities/machine/proxmox.ts';
import { escapeMarkdown } from '../core/markdown.ts';
import { PROXMOX_LOCAL_READ, PROXMOX_READ, PROXMOX_WRITE, WRITE_WINDOW } from './retries.ts';

export type Read<T> = (proxmox: ProxmoxActivities) => Promise<T>;
export type Write<T> = (proxmox: ProxmoxActivities, notAfter: number) => Promise<T>;

export const readProxmox = <T>(summary: string, read: Read<T>): Promise<T> =>
  read(proxyActivities<ProxmoxActivities>({ ...PROXMOX_READ, summary: escapeMarkdown(summary) }));

export const readProxmoxLocally = <T>(summary: string, read: Read<T>): Promise<T> =>
  read(proxyLocalActivities<ProxmoxActivities>({ ...PROXMOX_LOCAL_READ, summary }));

export const writeProxmox = <T>(summary: string, write: Write<T>): Promise<T> =>
  write(
    proxyActivities<ProxmoxActivities>({ ...PROXMOX_WRITE, summary: escapeMarkdown(summary) }),
    Date.now() + WRITE_WINDOW.send,
  );

/** By when a write that is scheduled now has reached its host, if it ever does. */
export const doubtFromNow = (): number => Date.now() + WRITE_WINDOW.send + WRITE_WINDOW.land;
