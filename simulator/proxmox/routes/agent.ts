import { hasAgent, isRunning, vitalsOf, type Guest } from '../cluster/guest.ts';
import { guestState } from '../cluster/snapshot.ts';
import { sleep } from '../cluster/time.ts';
import type { GuestInterface } from '../config.ts';
import { ApiError } from '../errors.ts';
import { nicsOf } from '../schema/devices.ts';
import { route, VM, type Call, type Permission, type Route } from './route.ts';

const permission: Permission = (caller, { vmid }, { release }) =>
  caller.require(
    `/vms/${vmid}`,
    ...(release < 9 ? ['VM.Monitor'] : ['VM.GuestAgent.Audit', 'VM.GuestAgent.Unrestricted']),
  );

const debian = {
  id: 'debian',
  name: 'Debian GNU/Linux',
  'pretty-name': 'Debian GNU/Linux 13 (trixie)',
  version: '13 (trixie)',
  'version-id': '13',
  'kernel-release': '6.12.48+deb13-cloud-amd64',
  'kernel-version': '#1 SMP PREEMPT_DYNAMIC Debian 6.12.48-1 (2025-09-20)',
  machine: 'x86_64',
};

export const agentRoutes = [
  agentRoute('GET', 'get-osinfo', () => debian),
  agentRoute('POST', 'ping', () => ({})),
  agentRoute('GET', 'get-host-name', (vm) => ({ 'host-name': vitalsOf(vm).name })),
  agentRoute('GET', 'network-get-interfaces', describeInterfaces),
];

function agentRoute(method: string, name: string, answer: (vm: Guest) => unknown): Route {
  return route(`${method} ${VM}/agent/${name}`, { permission, needsWorker: true }, async (call) => ({
    result: await ask(call, `guest-${name}`, answer),
  }));
}

/** A silent agent keeps one of the host's three workers waiting. */
async function ask({ cluster, vm }: Call, command: string, answer: (vm: Guest) => unknown): Promise<unknown> {
  const { seconds, runner, release } = cluster;
  const silence = async (): Promise<never> => {
    await sleep(seconds.agentPing);
    throw new ApiError('QEMU guest agent is not running');
  };
  if (!hasAgent(vm)) throw new ApiError('No QEMU guest agent configured');
  if (!isRunning(vm)) throw new ApiError(`VM ${vm.vmid} is not running`);
  if (runner?.agent) return new Promise((resolve) => resolve(runner.agent?.(guestState(vm), command))).catch(silence);
  if (vm.agent === 'absent' || vm.status !== 'running' || Date.now() - vm.startedAt < seconds.boot * 1000)
    return silence();
  if (vm.agent === 'present') return answer(vm);
  await sleep(seconds.agentTimeout);
  throw new ApiError(`VM ${vm.vmid} ${release < 9 ? 'qmp' : 'qga'} command '${command}' failed - got timeout`);
}

/** An interface called `ethN` has the MAC of `netN`, unless it was given another. */
function describeInterfaces(vm: Guest): unknown[] {
  const macs = new Map(nicsOf(vm.config).map(([key, { macaddr }]) => [key.replace('net', 'eth'), macaddr]));
  return (vm.interfaces ?? usualInterfaces(vm)).map(({ name, mac, addresses }) => ({
    name,
    'hardware-address': (mac ?? macs.get(name) ?? '00:00:00:00:00:00').toLowerCase(),
    'ip-addresses': addresses.length > 0 ? addresses.map(describeAddress) : undefined,
  }));
}

function describeAddress(cidr: string): object {
  const [address, prefix] = cidr.split('/');
  return { 'ip-address': address, 'ip-address-type': cidr.includes(':') ? 'ipv6' : 'ipv4', prefix: Number(prefix) };
}

/** A Kubernetes node on DHCP: the address that matters is one among several. */
function usualInterfaces({ vmid, config }: Guest): GuestInterface[] {
  const lease = `${Math.floor(vmid / 250) % 256}.${(vmid % 250) + 2}`;
  const nics = nicsOf(config).map(([key], index) => ({
    name: key.replace('net', 'eth'),
    addresses: [`10.${index}.${lease}/16`, `fe80::be24:11ff:${index}:${(vmid % 0xffff).toString(16)}/64`],
  }));
  return [
    { name: 'lo', addresses: ['127.0.0.1/8', '::1/128'] },
    { name: 'cni0', mac: '0a:58:0a:f4:00:01', addresses: ['10.244.0.1/24'] },
    ...nics,
    { name: 'veth0', mac: '0a:58:0a:f4:00:02', addresses: [] },
  ];
}
