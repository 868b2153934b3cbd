import { z } from 'zod';
import { count, flag, text, texts } from './fields.ts';

const OS_TYPES = 'other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris'.split(' ');
const LOCKS = 'backup clone create migrate rollback snapshot snapshot-delete suspending suspended'.split(' ');

export const optionsSchema = z
  .strictObject({
    acpi: flag('Offer ACPI.'),
    kvm: flag('Use hardware virtualisation.'),
    reboot: flag('Allow reboots. If false, the VM stops instead.'),
    tablet: flag('Add a USB tablet.'),
    localTime: flag('Keep the real-time clock in local time.'),
    numa: flag('Enable NUMA.'),
    onBoot: flag('Start the VM when its host boots.'),
    protection: flag(
      'Refuse to delete or replace the VM unless --unprotect is given. A pool still rolls and scales down.',
    ),
    timeDriftFix: flag('Correct time drift.'),
    osType: z.enum(OS_TYPES).optional().describe("The guest's operating system; l26 is Linux."),
    description: z.string().max(8192).optional().describe("The VM's notes in Proxmox."),
    balloon: count('The least memory in MiB when ballooning; 0 turns it off.'),
    shares: count("The VM's weight in automatic ballooning; 0 turns that off.", 5000),
    vcpus: count('How many vCPUs are plugged in at the start.'),
    tags: texts('Proxmox tags.'),
    pool: z
      .string()
      .regex(/^([\w.-]+(\/[\w.-]+)*)?$/, 'is no pool name. Use letters, digits, "-", "_", "." and "/".')
      .optional()
      .describe('The Proxmox resource pool to put the VM in.'),
    ha: flag("Make the VM a resource of Proxmox's HA manager. Its disks and seed then go on shared storage."),
    arch: z.enum(['x86_64', 'aarch64']).optional().describe('Only x86_64 is accepted: others need root@pam.'),
    hugePages: z.literal([0, 2, 1024]).optional().describe('Refused: it needs root@pam.'),
    keepHugePages: flag('Refused if true: it needs root@pam.'),
    vmGenerationID: text('Only 1, for a generated one, is accepted: others need root@pam.'),
    lock: z.enum(LOCKS).optional().describe('Refused: a locked VM cannot start.'),
    template: flag('Refused if true: a template cannot start.'),
  })
  .describe("Proxmox's options for the VM. What is not given keeps Proxmox's default.");
