import { z } from 'zod';
import { stringMap } from '../../objects.ts';
import { proxmoxClusterSpecSchema } from './cluster.ts';
import { proxmoxMachineSpecSchema } from './machine.ts';

export const templateMetadataSchema = z
  .strictObject({
    labels: stringMap.optional().describe('Labels for each copy.'),
    annotations: stringMap.optional().describe('Annotations for each copy.'),
  })
  .describe('Metadata for each copy.');

export const proxmoxMachineTemplateSpecSchema = z
  .strictObject({
    template: z
      .strictObject({
        metadata: templateMetadataSchema.optional(),
        'metadata.omitempty': templateMetadataSchema.optional().describe("CAPPX's name for metadata."),
        spec: proxmoxMachineSpecSchema,
      })
      .describe('What each machine is made from.'),
  })
  .describe('A pattern for ProxmoxMachines.');

export const proxmoxClusterTemplateSpecSchema = z
  .strictObject({
    template: z
      .strictObject({ metadata: templateMetadataSchema.optional(), spec: proxmoxClusterSpecSchema })
      .describe('What each cluster is made from.'),
  })
  .describe('A pattern for ProxmoxClusters, for use in a ClusterClass.');
