import type { Site } from './site.ts';

export const isHolder = ({ config }) => /^slipway-volume-/.test(config.name ?? '');

export const holdersOf = (site: Site) => site.vms().filter(isHolder);

/** The identity of the data in a VM's drive. */
export const dataIn = (site: Site, { node, config }, drive: string) =>
  config[drive] && site.sim.diskIdOf(config[drive].split(',')[0], node);

/** The data that a machine's guest finds under a serial number. */
export function dataOf(site: Site, machine: string, serial = 'data') {
  // Other people's VMs may have the machine's name, but have no seed.
  const vm = site.vms().find(({ config }) => config.name === machine && config.scsi30);
  const drive = Object.keys(vm.config).find((key) => vm.config[key].split(',').includes(`serial=${serial}`));
  return drive && dataIn(site, vm, drive);
}

/** The data in all holders. */
export const keptData = (site: Site) => holdersOf(site).map((vm) => dataIn(site, vm, 'scsi0'));

/** The VMIDs whose configs name this data, once for each drive. */
export const usersOf = (site: Site, data: string) =>
  site
    .vms()
    .flatMap((vm) =>
      Object.keys(vm.config).flatMap((key) =>
        /^(scsi|unused)\d/.test(key) && dataIn(site, vm, key) === data ? vm.vmid : [],
      ),
    );
