// Templates with Kubernetes installed: telling that a bake is over, and removing those that nothing needs.
import { storageOf } from '../../core/ids.ts';
import type { Template } from '../../core/kubernetes/record.ts';
import type { Claim } from '../../core/machine/claim.ts';
import { explained, ReasonError } from '../../core/reasons.ts';
import { storageIdOf } from '../../core/scheduler/placement.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { TEMPLATE_TAG_PREFIX, templateIdentity } from '../marks.ts';
import { destroyVm } from '../vm/destroy.ts';
import { locateOurs, type Whereabouts } from '../vm/locate.ts';
import { bootDiskOf } from '../vm/read-config.ts';

/** Undefined while it runs. Its guest powers off only once all is installed. */
export async function bakedDiskOf(api: ProxmoxApi, claim: Whereabouts): Promise<string | undefined> {
  if ((await api.status(claim.placement)).status !== 'stopped') return undefined;
  const { vm, config } = await locateOurs(api, claim);
  const tasks = await api.tasks.history(vm.host, { vmid: vm.vmid });
  if (tasks.find(({ type }) => ['qmstart', 'qmstop', 'qmshutdown'].includes(type))?.type === 'qmstart')
    return bootDiskOf(config)?.volid;
  throw new ReasonError('BakeFailed', `Someone stopped VM ${vm.vmid} while Kubernetes was installed on it. Retry.`);
}

/** Whether a VM with this UUID is the template, on a storage of this name that may or may not be shared. */
export const isTemplateOf = (
  { image, recipe }: Pick<Template, 'image'> & Partial<Template>,
  vm: { uuid: string; host: string; storage: string },
): boolean =>
  [true, false].some((shared) => templateIdentity(image, storageIdOf({ ...vm, shared }), recipe).uuid === vm.uuid);

/** Returns those that could not all go, as on a host that is offline. Proxmox refuses while a clone needs the disk. */
export async function removeTemplates(api: ProxmoxApi, templates: Template[]): Promise<Template[]> {
  const left = new Set<Template>();
  const candidates = (await api.guests()).filter(({ tags }) => tags.some((tag) => tag.startsWith(TEMPLATE_TAG_PREFIX)));
  for (const { node: host, vmid } of templates.length > 0 ? candidates : []) {
    let meant = templates;
    try {
      const config = await api.config({ host, vmid });
      const [uuid = '', storage] = [
        /uuid=([\w-]+)/.exec(config.smbios1 ?? '')?.[1],
        storageOf(bootDiskOf(config)?.volid ?? ':'),
      ];
      meant =
        config.template === '1' ? templates.filter((template) => isTemplateOf(template, { uuid, host, storage })) : [];
      const placement = { host, vmid, storage, shared: false, storageType: '', isoStorage: '' };
      const claim: Claim = { uuid, placement, stage: 'seen', seeds: [], disks: [] };
      if (meant.length > 0) await destroyVm(api, claim, Date.now() + 60_000);
    } catch (error) {
      explained(error);
      for (const template of meant) left.add(template);
    }
  }
  return [...left];
}
