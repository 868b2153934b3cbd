import { z } from 'zod';
import { stringMap } from '../../objects.ts';
import { count, flag, text } from './fields.ts';

// Each status has the fields of both of Cluster API's contracts, v1beta1 and v1beta2, and takes all that CAPPX writes.

const condition = z.strictObject({
  type: z.string().describe('What the condition is about, such as Ready or Paused.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  lastTransitionTime: z.string().meta({ format: 'date-time', description: 'When the status last changed.' }),
  reason: text('A stable code.'),
  message: text('What is going on, and what to do next.'),
  severity: text('Error, Warning or Info, in the v1beta1 contract.'),
  observedGeneration: count('The metadata.generation that the condition describes.'),
});

const common = {
  ready: flag('True once provisioned, and never cleared. It is for the v1beta1 contract.'),
  initialization: z
    .strictObject({ provisioned: flag('True once provisioned, and never cleared.') })
    .optional()
    .describe('How far the first provisioning has come, for the v1beta2 contract.'),
  conditions: z
    .array(condition)
    .optional()
    .meta({
      description: 'The present state.',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['type'],
    }),
  failureReason: text('The code of a failure that no retry can mend.'),
  failureMessage: text('That failure, explained.'),
  observedGeneration: count('The metadata.generation that this status describes.'),
};

const failureDomain = z.strictObject({
  controlPlane: flag('Whether control-plane machines may run here.'),
  attributes: stringMap.optional(),
});

export const proxmoxClusterStatusSchema = z
  .strictObject({
    ...common,
    failureDomains: z
      .union([z.array(failureDomain.extend({ name: z.string() })), z.record(z.string(), failureDomain)])
      .optional()
      .describe('The Proxmox hosts: a list for the v1beta2 contract, a mapping by name for v1beta1.'),
  })
  .describe('What Slipway has seen of the cluster.');

const address = z.strictObject({
  type: z.enum(['Hostname', 'InternalIP', 'ExternalIP', 'InternalDNS', 'ExternalDNS']).describe('The kind of address.'),
  address: z.string().min(1).max(256).describe('The name or IP address.'),
});

export const proxmoxMachineStatusSchema = z
  .strictObject({
    ...common,
    phase: text('The phase that `slipway get machines` shows.'),
    instanceStatus: text("The VM's state in Proxmox: running, stopped or paused."),
    addresses: z.array(address).max(256).optional().describe("The machine's addresses, as far as they are known."),
    failureDomain: text('The Proxmox host that the VM is on.'),
    config: z.looseObject({}).optional().describe("The VM's configuration in Proxmox, without secrets."),
  })
  .describe('What Slipway has seen of the VM.');

export const proxmoxMachineTemplateStatusSchema = z
  .strictObject({
    capacity: z
      .record(z.string(), z.union([z.int(), z.string()]))
      .optional()
      .describe('The resources of each machine, as Kubernetes quantities.'),
    nodeInfo: z
      .strictObject({
        architecture: z.enum(['amd64', 'arm64', 's390x', 'ppc64le']).optional().describe('The CPU architecture.'),
        operatingSystem: text('Such as linux.'),
      })
      .optional()
      .describe('What each Node will be.'),
  })
  .describe('What the autoscaler needs in order to scale from zero.');
