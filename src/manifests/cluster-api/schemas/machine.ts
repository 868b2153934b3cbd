import { z } from 'zod';
import { cloudInitSchema } from './cloud-init.ts';
import { count, proxmoxName, text } from './fields.ts';
import { hardwareSchema, networkSchema } from './hardware.ts';
import { imageSchema } from './image.ts';
import { optionsSchema } from './options.ts';

export const proxmoxMachineSpecSchema = z
  .strictObject({
    image: imageSchema,
    hardware: hardwareSchema,
    network: networkSchema.optional(),
    options: optionsSchema.optional(),
    cloudInit: cloudInitSchema.optional(),
    node: proxmoxName.optional().describe('The Proxmox host. Default: the scheduler chooses.'),
    vmID: count("The VM's id in Proxmox. Default: the scheduler chooses.", 999_999_999),
    storage: proxmoxName.optional().describe("The boot disk's storage. Default: the scheduler chooses."),
    failureDomain: text("The Proxmox host to run on, unless the Machine's failureDomain names one."),
    providerID: text('proxmox:// and the SMBIOS UUID. If it is given, that VM is taken over and none is created.'),
  })
  .describe('A VM on Proxmox.');

export type ProxmoxMachineSpec = z.infer<typeof proxmoxMachineSpecSchema>;
