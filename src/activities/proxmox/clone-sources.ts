import { ignoring } from '../../clients/proxmox/errors.ts';
import type { ProxmoxApi } from '../../clients/proxmox/index.ts';
import { ReasonError } from '../../model/reasons.ts';
import type { CloneSource, Inventory } from '../../model/scheduling.ts';
import { bootDiskOf, drivesOf, storageOf } from './sighting.ts';

/** The templates with this VMID or name. With local storage, people keep one of the same name on each host. */
export async function findCloneSources(
  api: ProxmoxApi,
  { hosts, guests }: Inventory,
  template: number | string,
): Promise<CloneSource[]> {
  const named = guests.filter(({ type, vmid, name }) => type === 'qemu' && (vmid === template || name === template));
  const sources: CloneSource[] = [];
  let offline: string | undefined;
  for (const { host, vmid } of named) {
    const config = await api.config({ host, vmid }).catch(ignoring('HostOffline'));
    if (!config) offline = host;
    const boot = config?.template === '1' ? bootDiskOf(config) : undefined;
    if (!config || !boot) continue;
    const sharedNames = hosts.flatMap(({ storages }) =>
      storages.filter(({ shared }) => shared).map(({ name }) => name),
    );
    const volumes = drivesOf(config).filter(({ key, volid }) => volid.includes(':') && !key.startsWith('unused'));
    const shared = volumes.every(({ volid }) => sharedNames.includes(storageOf(volid)));
    sources.push({ vmid, host, storage: storageOf(boot.volid), shared });
  }
  if (sources.length > 0) return sources;
  if (offline) throw new ReasonError('HostOffline', `Template ${template} is on ${offline}, which cannot be reached.`);
  const known = guests.filter((guest) => guest.template).map(({ vmid, name }) => `${name} (${vmid})`);
  throw new ReasonError(
    'TemplateNotFound',
    `The token sees no template ${template} with a boot disk; it sees ${known.slice(0, 10).join(', ') || 'none'}. ` +
      'Correct image.template, or grant VM.Audit and VM.Clone on the template.',
  );
}
