// The paths that reads and writes share.
import type { Params } from './encoding.ts';

export interface VmAddress {
  host: string;
  vmid: number;
}

export const VM = '/nodes/{node}/qemu/{vmid}';
export const STORAGE = '/nodes/{node}/storage/{storage}';

export const vmParams = ({ host, vmid }: VmAddress): Params => ({ node: host, vmid });
