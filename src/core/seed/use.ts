// Whether a guest can do without its seed after the first boot, as far as the data on the seed tells.
import { createHash } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import type { SeedUse } from '../machine/claim.ts';
import type { Options, VmSpec } from '../machine/spec.ts';
import { isCidr } from './network-config.ts';
import { isIgnition, type Payload } from './user-data.ts';

/** How the kinds of user data begin that only cloud-init reads. */
const FOR_CLOUD_INIT = /^\s*(#cloud-|#!|#include|## template: ?jinja|content-type:|mime-version:)/i;
/** With either, cloud-init takes a boot with no seed for a new instance. See seed.ts. */
const DROPS_CACHE = /manual_cache_clean["']?\s*:(?!\s*true)/i;
const SETS_VENDOR_DATA = /vendor_data["']?\s*:/i;
const MOST_UNPACKED = 64 << 20;

/** Undefined where the guest is unknown. With no data, the seed holds no secret, and the guest may be Talos. */
export function seedUseOf(vm: VmSpec, data: Payloads): SeedUse | undefined {
  if (vm.kubeadm) return sets(data, DROPS_CACHE) || sets(data, SETS_VENDOR_DATA) ? 'everyBoot' : 'firstBoot';
  const bootstrap = data.bootstrap?.data.length ? data.bootstrap : undefined;
  // Windows reads its seed late, and over several boots.
  if ((!bootstrap && !data.cloudInit) || isWindows(vm.options)) return undefined;
  // Ignition runs once. Whether Afterburn's network settings outlast the seed depends on the distribution.
  if (bootstrap && isIgnition(bootstrap)) return hasOwnNetworkSettings(vm) ? 'everyBoot' : 'firstBoot';
  const text = bootstrap && textOf(bootstrap.data);
  if (text !== undefined && !FOR_CLOUD_INIT.test(text)) return 'everyBoot';
  return sets(data, DROPS_CACHE) || sets(data, SETS_VENDOR_DATA) ? 'everyBoot' : 'firstBoot';
}

export const isWindows = ({ osType }: Pick<Options, 'osType'>): boolean => !!osType?.startsWith('w');

export const dropsCache = (data: Payloads): boolean => sets(data, DROPS_CACHE);

const sets = ({ bootstrap, cloudInit = '' }: Payloads, setting: RegExp): boolean =>
  setting.test(cloudInit) || (!!bootstrap && setting.test(textOf(bootstrap.data)));

function hasOwnNetworkSettings({ network, hardware, addressSources }: VmSpec): boolean {
  const configs = [network.ipConfig, ...hardware.extraNetworkDevices.map(({ ipConfig }) => ipConfig ?? {})];
  return !!addressSources || !!network.nameServer || configs.some(({ ip, ip6 }) => isCidr(ip) || !!ip6);
}

export const isGzip = (data: Uint8Array): boolean => data[0] === 0x1f && data[1] === 0x8b;

/** Undefined for gzip data that cannot be unpacked. */
export function unpacked(data: Uint8Array): Buffer | undefined {
  try {
    return isGzip(data) ? gunzipSync(data, { maxOutputLength: MOST_UNPACKED }) : Buffer.from(data);
  } catch {
    return undefined;
  }
}

const textOf = (data: Uint8Array): string => unpacked(data)?.toString('latin1') ?? '';

export interface Payloads {
  bootstrap?: Payload;
  /** The user's additions, as cloud-config YAML. */
  cloudInit?: string;
}

/** Sixteen bits of a hash: enough to notice that a seed's data has changed, and too few to confirm a guess at it. */
export const checkOf = ({ bootstrap, cloudInit }: Payloads): string =>
  createHash('sha256')
    .update(bootstrap?.data ?? '')
    .update(cloudInit ?? '')
    .digest('hex')
    .slice(0, 4);
