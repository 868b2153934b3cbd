import ipaddr from 'ipaddr.js';
import type { ProxmoxApi } from '../clients/proxmox/index.ts';
import type { GuestInterface } from '../clients/proxmox/replies.ts';
import type { Claim } from '../model/machine.ts';
import { ReasonError } from '../model/reasons.ts';
import { locateOurs } from './locate.ts';
import { readSeedVolume } from './marks.ts';
import { drivesOf, type Drive } from './read-config.ts';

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

const notYet = (why: string): ReasonError =>
  new ReasonError('WaitingForGuest', `The guest has not told its address yet: ${why}`);

/** Matching by MAC leaves out loopback and pod networks; a /32 beside a real address is a virtual one. */
function ownAddresses(interfaces: GuestInterface[], macs: string[]): string[] {
  const addresses = macs.flatMap((mac) => {
    const onNic = interfaces
      .filter((nic) => nic['hardware-address'].toUpperCase() === mac)
      .flatMap((nic) => nic['ip-addresses'])
      .map(({ 'ip-address': address, prefix }) => ({ address, prefix }))
      .filter(
        ({ address }) => ipaddr.isValid(address) && !['linkLocal', 'loopback'].includes(ipaddr.parse(address).range()),
      );
    const ipv4 = onNic.filter(({ address }) => !address.includes(':'));
    const routed = ipv4.filter(({ prefix }) => prefix < 32);
    return [...(routed.length > 0 ? routed : ipv4), ...onNic.filter(({ address }) => address.includes(':'))];
  });
  return [...new Set(addresses.map(({ address }) => address))];
}

/** Changing the medium mostly takes effect at once. Where it stays pending, the VM still needs its seed to start. */
export async function ejectSeed(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<void> {
  const { vm, config } = await locateOurs(api, claim);
  const seedDrive = async (): Promise<Drive | undefined> =>
    drivesOf(await api.config(vm, { current: true })).find(({ volid }) => readSeedVolume(volid)?.uuid === claim.uuid);
  const drive = await seedDrive();
  if (!drive) return;
  await api.until(notAfter).setConfig(vm, { [drive.key]: 'none,media=cdrom', digest: config.digest });
  if (!(await seedDrive())) return;
  const message = `Proxmox keeps the eject pending. It takes effect when VM ${vm.vmid} is next shut down and started.`;
  throw new ReasonError('ConfigChanged', message);
}
