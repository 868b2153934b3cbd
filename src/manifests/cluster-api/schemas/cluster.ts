import { z } from 'zod';
import { flag, proxmoxName, text, texts } from './fields.ts';
import { machineImagesSchema } from './image.ts';

export const serverRefSchema = z
  .strictObject({
    endpoint: z.string().describe('The Proxmox API, such as https://pve1:8006/api2/json.'),
    fallbackEndpoints: texts('Other hosts of the same Proxmox cluster, tried in order when the endpoint is down.'),
    secretRef: z
      .strictObject({
        name: z.string().describe("The Secret's name."),
        namespace: text("Default: the ProxmoxCluster's namespace."),
      })
      .describe('Holds PROXMOX_TOKENID and PROXMOX_SECRET, or PROXMOX_USER and PROXMOX_PASSWORD.'),
    tls: z
      .strictObject({
        ca: text("PEM certificates to trust in place of the system's."),
        publicAuthorities: flag("Trust the system's authorities too, beside ca and fingerprints."),
        serverNames: texts('Names that a certificate may be for, besides the one in its endpoint.'),
        fingerprints: texts('SHA-256 fingerprints of the host certificates to trust.'),
        insecure: flag('Do not verify the certificate.'),
      })
      .optional()
      .describe("How the API's certificate is verified. Default: against the system's authorities."),
  })
  .describe('How to reach Proxmox.');

export const clusterStorageSchema = z
  .strictObject({
    import: proxmoxName.optional().describe('The storage for downloaded images. Default: the first that fits.'),
    iso: proxmoxName.optional().describe('The storage for seed ISOs. Default: the first that fits.'),
    name: text("CAPPX's snippet storage. Slipway writes no snippets."),
    path: text("The path of CAPPX's snippet storage."),
  })
  .describe('Where files are kept.');

export const proxmoxClusterSpecSchema = z
  .strictObject({
    serverRef: serverRefSchema,
    controlPlaneEndpoint: z
      .strictObject({
        host: z.string().describe('Its name or address.'),
        port: z.int().min(0).max(65535).describe('Its port.'),
      })
      .optional()
      .describe("The workload cluster's API server. No load balancer is made for it."),
    storage: clusterStorageSchema.optional(),
    machineImages: machineImagesSchema.optional(),
  })
  .describe('A Proxmox cluster, as one Kubernetes cluster uses it.');
