import { join } from 'node:path';
import type { GuestRunner } from '../../simulator/proxmox/cluster/snapshot.ts';
import { cached } from './cache.ts';
import { here, run } from './commands.ts';
import { Disks } from './disks.ts';
import { Guest } from './guest.ts';

/** Puts a real guest behind each running VM of the simulator. */
export async function realGuests(folder: string, onPowerOff: (vmid: number) => Promise<void>) {
  const shims = join(folder, 'shims');
  await run('cp', '-rT', here('shims'), shims);
  const disks = new Disks(join(folder, 'disks'), [shims, join(cached('apt'), 'trust'), join(cached('stock'), 'root')]);
  const running = new Map<number, Guest>();
  const all: Guest[] = [];

  const runner: GuestRunner = {
    async start(vm, volumes) {
      // Of several disks, the one that came from an image.
      const { diskId } = Object.values(volumes).find(({ diskId, url }) => diskId && url) ?? {};
      if (!diskId) throw new Error('No disk holds an operating system.');
      await Promise.all(all.filter((earlier) => earlier.vm.vmid === vm.vmid).map((earlier) => earlier.kill()));
      const guest = new Guest(vm, join(folder, `vm${all.length}`));
      all.push(guest);
      disks.inUse.add(diskId);
      const isos = Object.values(volumes).flatMap(({ data }) => (data ? [data] : []));
      await guest.start(disks.open(diskId), isos);
      running.set(vm.vmid, guest);
      void guest.ended.then(async () => {
        disks.inUse.delete(diskId);
        if (running.get(vm.vmid) === guest) await onPowerOff(vm.vmid);
      });
    },
    async stop({ vmid }) {
      const guest = running.get(vmid);
      running.delete(vmid);
      await guest?.kill();
    },
    copyDisk: (from, to) => disks.copy(from, to),
    agent: ({ vmid }, command) => running.get(vmid).ask(command),
  };

  return {
    runner,
    shell: (vmid: number, command: string) => running.get(vmid).shell(command),
    async stop() {
      running.clear();
      await Promise.all(all.map((guest) => guest.kill()));
    },
  };
}
