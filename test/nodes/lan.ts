import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { ip } from './commands.ts';
import { dnsmasqEnvironment } from './needs.ts';

export const BRIDGE = 'lan0';
export const GATEWAY = '192.0.2.1';
/** Beyond the LAN, so that only a guest with the right gateway reaches it. */
export const MIRROR_ADDRESS = '198.51.100.1';

const UPSTREAM_NAMES = ['deb.debian.org', 'dl.k8s.io', 'pkgs.k8s.io', 'registry.k8s.io', 'ghcr.io'];

/** A bridge whose gateway gives DNS and DHCP, and forwards nothing. */
export async function startLan(folder: string) {
  await ip(
    // Left to itself, a bridge takes the lowest MAC among its ports, which changes as guests come and go.
    `link add ${BRIDGE} address 02:00:00:00:00:01 up type bridge`,
    `address add ${GATEWAY}/24 dev ${BRIDGE}`,
    `address add ${MIRROR_ADDRESS}/32 dev lo`,
  );
  const options = [
    ...['no-daemon', 'conf-file=/dev/null', 'no-resolv', 'no-hosts', 'no-ping', 'local=/#/'],
    ...[`listen-address=${GATEWAY}`, 'dhcp-range=192.0.2.200,192.0.2.249,12h', 'dhcp-authoritative'],
    `dhcp-leasefile=${join(folder, 'leases')}`,
    ...UPSTREAM_NAMES.map((name) => `host-record=${name},${GATEWAY}`),
  ];
  const args = options.map((option) => `--${option}`);
  const dnsmasq = spawn('dnsmasq', args, { env: await dnsmasqEnvironment(), stdio: ['ignore', 'ignore', 'pipe'] });
  const ended = once(dnsmasq, 'close');
  await new Promise((resolve, reject) => {
    let log = '';
    dnsmasq.stderr.on('data', (text) => (log += text).includes('started') && resolve(undefined));
    ended.then(() => reject(new Error(log)), reject);
  });
  return {
    async stop() {
      dnsmasq.kill('SIGKILL');
      await ended;
      await ip(`link delete ${BRIDGE}`, `address delete ${MIRROR_ADDRESS}/32 dev lo`);
    },
  };
}
