import ipaddr from 'ipaddr.js';
import { isIP } from 'node:net';
import type { GuestReport } from '../../core/kubernetes/node.ts';
import { SILENT_BOOT_SECONDS, type GuestProgress } from '../../core/machine/attempt.ts';
import type { Claim } from '../../core/machine/claim.ts';
import { explained, ReasonError } from '../../core/reasons.ts';
import { ignoring } from '../client/errors.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import type { GuestInterface } from '../client/replies.ts';
import { readSeedVolume } from '../marks.ts';
import { locateOurs } from './locate.ts';
import { disksOf, drivesOf } from './read-config.ts';

/** A silent agent holds one of the host's three workers for 3 s, so each host is asked about one guest at a time. */
const MAX_QUEUED_PER_HOST = 5;

/** The guest's addresses on its own NICs. Throws until it has one. */
export async function readAddresses(api: ProxmoxApi, claim: Claim, virtualIp: string | undefined): Promise<string[]> {
  const { placement, macs = [] } = claim;
  const lane = api.transport.lane(`agent/${placement.host}`, 1);
  if (lane.pendingCount >= MAX_QUEUED_PER_HOST) throw notYet(`other guests on ${placement.host} are being asked`);
  const interfaces = await lane(() => api.guestInterfaces(placement)).catch((error: unknown) => {
    const hopeless = !(error instanceof ReasonError) || error.reason === 'PermissionDenied';
    throw hopeless ? error : notYet(error.message);
  });
  const addresses = ownAddresses(interfaces, macs).filter((address) => address !== virtualIp);
  if (addresses.length === 0) throw notYet('its NICs have none');
  return addresses;
}

const LONGEST_REPORT = 500;

/** What deploy/node/main.sh says of its work. Undefined if it says nothing, or if the agent cannot be asked. */
export async function readGuestReport(api: ProxmoxApi, vm: VmAddress): Promise<GuestReport | undefined> {
  const asking = api.transport.lane(`agent/${vm.host}`, 1)(() => api.guestOs(vm));
  const { variant = '', 'variant-id': state } = (await asking.catch((error: unknown) => void explained(error))) ?? {};
  if (!state?.startsWith('slipway-')) return undefined;
  // kubeadm's errors may quote the join token.
  const message = variant
    .replace(/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g, 'TOKEN')
    .replace(/[^ -~]+/g, ' ')
    .slice(0, LONGEST_REPORT);
  return { hasFailed: state === 'slipway-failed', message: message.trim() };
}

const notYet = (why: string): ReasonError =>
  new ReasonError('WaitingForGuest', `The guest has not told its address yet: ${why}`);

/** Of one NIC. A guest may say anything, and what it says goes into every status. */
const MAX_PER_FAMILY = 4;
const NOT_A_HOST = ['unspecified', 'broadcast', 'multicast', 'linkLocal', 'loopback', 'ipv4Mapped'];

const isReachable = (address: string): boolean =>
  isIP(address) !== 0 && !address.includes('%') && !NOT_A_HOST.includes(ipaddr.parse(address).range());

/** Matching by MAC leaves out loopback and pod networks; a /32 beside a real address is a virtual one. */
function ownAddresses(interfaces: GuestInterface[], macs: string[]): string[] {
  const addresses = macs.flatMap((mac) => {
    const onNic = interfaces
      .filter((nic) => nic['hardware-address'].toUpperCase() === mac)
      .flatMap((nic) => nic['ip-addresses'])
      .map(({ 'ip-address': address, prefix }) => ({ address, prefix }))
      .filter(({ address }) => isReachable(address));
    const ipv4 = onNic.filter(({ address }) => !address.includes(':'));
    const routed = ipv4.filter(({ prefix }) => prefix < 32);
    const ipv6 = onNic.filter(({ address }) => address.includes(':'));
    return [routed.length > 0 ? routed : ipv4, ipv6].flatMap((family) => family.slice(0, MAX_PER_FAMILY));
  });
  return [...new Set(addresses.map(({ address }) => address))];
}

/**
 * Whether the guest has got past reading its seed, which cloud-init and Ignition do before they set up the network.
 * An agent that tells an address shows that. Without one, QEMU's counters do, and reading them takes only VM.Audit.
 */
export async function checkGuest(api: ProxmoxApi, claim: Claim): Promise<GuestProgress> {
  const { vm, config } = await locateOurs(api, claim);
  const { uptime, netout, blockstat } = await api.status(vm);
  const told = await readAddresses(api, { ...claim, placement: { ...claim.placement, ...vm } }, undefined).catch(
    ignoring('WaitingForGuest', 'PermissionDenied'),
  );
  if (told) return { isUp: true, uptime };
  const seed = drivesOf(config).find(({ volid }) => readSeedVolume(volid)?.uuid === claim.uuid);
  // Someone has taken it out of the drive, so there is nothing left to read.
  if (!seed) return { isUp: true, uptime };
  const hasRead = !!blockstat[seed.key]?.rd_bytes;
  // Firmware reads drives and asks the network too, but it writes only to its own small disks.
  const hasWritten = disksOf(config).some(({ key }) => !/^(efi|tpm)/.test(key) && blockstat[key]?.wr_bytes);
  return { isUp: uptime >= SILENT_BOOT_SECONDS && hasRead && hasWritten && netout > 0, uptime };
}
