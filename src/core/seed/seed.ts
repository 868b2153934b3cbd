import { stringify } from 'yaml';
import { providerIdOf } from '../ids.ts';
import type { Membership } from '../machine/record.ts';
import { writeIso } from './iso.ts';
import { isCidr, networkConfig, type SeedNetwork } from './network-config.ts';
import { dropsCache, type Payloads } from './use.ts';
import { afterburnNetworkConfig, isIgnition, isCloudConfig, multipart, userData } from './user-data.ts';

export interface SeedInput extends SeedNetwork, Payloads {
  uuid: string;
  name: string;
  member?: Membership;
  kubernetesVersion?: string;
  /** The bootstrap data installs the guest agent itself. */
  bringsAgent?: boolean;
  /** Further files, which the bootstrap data reads. */
  files?: Record<string, Uint8Array>;
}

/** A NoCloud ISO. Equal input gives equal bytes, so writing a seed again is harmless. */
export function buildSeed(input: SeedInput): Uint8Array {
  const { name, cloudInit } = input;
  const bootstrap = input.bootstrap?.data.length ? input.bootstrap : undefined;
  const files = {
    ...input.files,
    'meta-data': toYaml(metaData(input)),
    'network-config': toYaml(networkConfig(input)),
    'user-data': userData(bootstrap, cloudInit),
    'vendor-data': vendorData({ bootstrap, cloudInit }, input.bringsAgent),
  };
  if (!bootstrap || !isIgnition(bootstrap)) return writeIso('cidata', files);
  return writeIso('cidata', {
    ...files,
    'network-config': toYaml(afterburnNetworkConfig(input)),
    'user-data': Buffer.from(`#cloud-config\nhostname: ${JSON.stringify(name)}\n`),
    'vendor-data': bootstrap.data,
  });
}

function metaData({ uuid, name, member, kubernetesVersion, nics }: SeedInput): object {
  const first = (field: 'ip' | 'ip6'): string | undefined =>
    nics
      .map(({ ipConfig }) => ipConfig[field])
      .find(isCidr)
      ?.split('/')[0];
  return {
    // Templates read both spellings of the name, and cloud-init derives neither from the other.
    ...{ 'instance-id': uuid, 'local-hostname': name, hostname: name, 'provider-id': providerIdOf(uuid) },
    ...{ ...member, ipv4: first('ip'), ipv6: first('ip6'), 'kubernetes-version': kubernetesVersion },
  };
}

/** cloud-init reads YAML 1.1, in which an unquoted MAC address can be a number and the name `no` is false. */
const toYaml = (value: object): Uint8Array =>
  Buffer.from(stringify(value, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 }));

/**
 * Without this, cloud-init takes a boot with no seed for a new instance, and replaces the SSH host keys and the
 * network config. It writes the marker that `manual_cache_clean: true` would, a key that `cloud-init schema` rejects.
 * Boot hooks are run from a folder within the instance's.
 */
const OUTLIVE_SEED = Buffer.from('#cloud-boothook\n#!/bin/sh\n: > "${0%/*}/../manual-clean"\n');

/** `cloud-init schema --system` fails on an archive that has no cloud-config. */
const NO_SETTINGS = Buffer.from('#cloud-config\n{}\n');

/** A script and not `packages:`, which would end cloud-init in an error where the package cannot be had. */
const GUEST_AGENT = Buffer.from(`#!/bin/sh
has() { command -v "$1" >/dev/null; }

install_agent() {
  if has apt-get; then
    timeout 60 apt-get -q -o APT::Update::Error-Mode=any update &&
      DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=60 install qemu-guest-agent
  elif has dnf; then
    timeout 60 dnf -qy makecache && dnf -qy install qemu-guest-agent
  elif has zypper; then
    timeout 60 zypper -qn refresh && zypper -qn install qemu-guest-agent
  else
    false
  fi
}

{ has qemu-ga || install_agent; } && systemctl start --no-block qemu-guest-agent ||
  echo 'slipway: going on without the QEMU guest agent' >&2
`);

/**
 * Slipway's own layer. As vendor data it leaves the payload's file alone, yields to any setting in it, runs before
 * its commands, and means nothing to a guest without cloud-init.
 */
export function vendorData(data: Payloads, bringsAgent = false): Uint8Array {
  const getsAgent = !bringsAgent && (!data.bootstrap || isCloudConfig(data.bootstrap));
  const parts = [
    { type: 'text/cloud-config', filename: 'slipway', body: NO_SETTINGS },
    !dropsCache(data) && { type: 'text/cloud-boothook', filename: 'slipway-keep-instance', body: OUTLIVE_SEED },
    getsAgent && { type: 'text/x-shellscript', filename: 'slipway-guest-agent', body: GUEST_AGENT },
  ];
  return multipart(parts.filter((part) => part !== false));
}
