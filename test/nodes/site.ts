import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import type { SimulatorConfigInput } from '../../simulator/proxmox/index.ts';
import { startSimulator } from '../support/simulator.ts';
import { run } from './commands.ts';
import { realGuests } from './guests.ts';
import { startLan } from './lan.ts';
import { startMirror } from './mirror.ts';

/** A simulated Proxmox whose VMs are real guests, on a LAN with a mirror. There can be one at a time. */
export async function startRealSite(config: SimulatorConfigInput = {}) {
  const parent = process.env.SLIPWAY_NODES_FOLDER;
  if (!parent) throw new Error('Real guests need namespaces of their own. Use npm run test:nodes.');
  const folder = await mkdtemp(join(parent, 'site-'));
  const lan = await startLan(folder);
  const mirror = await startMirror();
  const guests = await realGuests(folder, (vmid) => sim.stopGuest(vmid));
  const { url, checksum } = mirror.image;
  const urls = { [url]: { checksum }, ...config.urls };
  const sim = await startSimulator({ ...config, urls }, { guestRunner: guests.runner });

  return {
    sim,
    mirror: mirror.urls,
    image: { url },
    registry: mirror.registry,
    /** The path of each file that the mirror has served. */
    downloads: mirror.downloads,
    /** From now on, the mirror answers 503 for the paths that match. */
    failDownloads: mirror.fail,
    /** Runs a command as root in a guest, and gives what it printed. */
    async shell(vmName: string, command: string) {
      const vm = sim.state().guests.find(({ config, status }) => config.name === vmName && status !== 'stopped');
      if (!vm) throw new Error(`No VM called ${vmName} is running.`);
      return guests.shell(vm.vmid, command);
    },
    async stop() {
      await sim.close();
      await guests.stop();
      await Promise.all([mirror.stop(), lan.stop()]);
      await run('rm', '-rf', '--one-file-system', folder);
    },
  };
}
