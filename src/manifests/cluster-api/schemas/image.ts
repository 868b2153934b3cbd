import { z } from 'zod';
import { text } from './fields.ts';

const download = {
  checksum: text('The hash of the file as published, in hex.'),
  checksumType: z
    .enum(['sha256', 'sha256sum', 'md5', 'md5sum', 'sha1', 'sha224', 'sha384', 'sha512'])
    .optional()
    .describe("The checksum's algorithm. Default: the one that gives a checksum of that length."),
  format: z
    .enum(['qcow2', 'raw', 'vmdk'])
    .optional()
    .describe("The file's format. Default: what its extension says, with .img read as qcow2."),
};

export const imageSchema = z
  .strictObject({
    url: text('Where to download a disk image from, over HTTP or HTTPS. It may end in .xz, .zst, .gz or .bz2.'),
    file: text('The path of a disk image, relative to the manifest. Only a file that Slipway applies can have it.'),
    ...download,
    name: text("An image in the ProxmoxCluster's machineImages."),
    version: text('The version of the named image.'),
    volume: text('An import volume that is on a storage already, such as local:import/noble.qcow2.'),
    template: z
      .union([z.int(), z.string()], 'must be the VMID or the name of a template.')
      .optional()
      .describe('The VMID or name of a Proxmox template to clone.'),
    cache: z
      .enum(['template'])
      .optional()
      .describe('Import the image once per storage into a template, and make linked clones of that.'),
  })
  .describe('What the boot disk is made from: a url, a file, a volume, a name and version, or a template.');

const version = z.strictObject({
  version: z.string().min(1).describe('What machines give as image.version.'),
  sourceURL: z.string().describe('Where to download this version from.'),
  ...download,
});

export const machineImagesSchema = z
  .array(
    z.strictObject({
      name: z.string().min(1).describe('What machines give as image.name.'),
      versions: z.array(version).describe('The versions on offer.'),
    }),
  )
  .describe('A catalogue of images that machines can ask for by name and version.');
