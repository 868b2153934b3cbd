import { stringify } from 'yaml';
import { providerIdOf } from '../model/ids.ts';
import { writeIso } from './iso.ts';
import { networkConfig, type SeedNetwork } from './network-config.ts';
import { userData, type Payload } from './user-data.ts';
import { vendorData } from './vendor-data.ts';

export interface SeedInput extends SeedNetwork {
  uuid: string;
  name: string;
  bootstrap?: Payload;
  /** The user's additions, as cloud-config YAML. */
  cloudInit?: string;
}

/** A NoCloud ISO. Equal input gives equal bytes, so writing a seed again is harmless. */
export function buildSeed(input: SeedInput): Uint8Array {
  const { uuid, name, cloudInit } = input;
  const bootstrap = input.bootstrap?.data.length ? input.bootstrap : undefined;
  // Templates read both spellings of the name, and cloud-init derives neither from the other.
  const metaData = { 'instance-id': uuid, 'local-hostname': name, hostname: name, 'provider-id': providerIdOf(uuid) };
  return writeIso('cidata', {
    'meta-data': toYaml(metaData),
    'network-config': toYaml(networkConfig(input)),
    'user-data': userData(bootstrap, cloudInit),
    'vendor-data': vendorData(bootstrap),
  });
}

/** cloud-init reads YAML 1.1, in which an unquoted MAC address can be a number and the name `no` is false. */
const toYaml = (value: object): Uint8Array =>
  Buffer.from(stringify(value, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 }));
