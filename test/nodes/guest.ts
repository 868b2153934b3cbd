import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, open, readFile, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { nicsOf } from '../../simulator/proxmox/schema/devices.ts';
import { readIso } from '../support/iso.ts';
import { serialOf } from '../support/kubeadm/seed.ts';
import { askAgent } from './agent.ts';
import { here, ip, run } from './commands.ts';
import { BRIDGE } from './lan.ts';

/** How systemd-nspawn exits when its guest reboots. */
const REBOOT = 133;

/** One VM, from its start to its stop. Its folder's name also names its cgroups and its network namespace. */
export class Guest {
  readonly vm;
  readonly #folder: string;
  readonly #name: string;
  #nspawn;
  #killed = false;
  /** Resolves once the guest is off, by its own doing or not, and all that it held is free. */
  ended: Promise<void>;

  constructor(vm, folder: string) {
    this.vm = vm;
    this.#folder = folder;
    this.#name = basename(folder);
  }

  async start(disk, isos: Buffer[]) {
    await this.#makeHardware(isos);
    this.ended = this.#live(disk);
  }

  async kill() {
    this.#killed = true;
    this.#nspawn?.kill('SIGKILL');
    await this.ended;
  }

  ask(command: string) {
    return askAgent(join(this.#folder, 'hardware', 'agent.sock'), command);
  }

  async shell(command: string) {
    const pid = (await run('pgrep', '--parent', String(this.#nspawn.pid))).trim();
    const env = ['env', '-i', 'HOME=/root', 'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin'];
    return run('nsenter', '--target', pid, '--all', ...env, 'sh', '-c', command);
  }

  /** The guest finds this folder at /dev/hardware. */
  async #makeHardware(isos: Buffer[]) {
    const hardware = join(this.#folder, 'hardware');
    await mkdir(hardware, { recursive: true });
    await writeFile(join(hardware, 'product_uuid'), `${/uuid=([^,]+)/.exec(this.vm.config.smbios1)[1]}\n`);
    await writeFile(join(hardware, 'product_serial'), `${serialOf(this.vm)}\n`);
    const seed = isos.map(readIso).find(({ label }) => label.toLowerCase() === 'cidata');
    if (!seed) return;
    await mkdir(join(hardware, 'cidata'));
    for (const [name, bytes] of Object.entries(seed.files)) await writeFile(join(hardware, 'cidata', name), bytes);
  }

  async #live(disk) {
    const nics = nicsOf(this.vm.config).map(([key, { macaddr }]) => {
      const index = Number(key.slice('net'.length));
      return { port: `${this.#name}i${index}`, name: `ens${18 + index}`, macaddr };
    });
    for (let code = REBOOT; code === REBOOT && !this.#killed;) {
      await ip(`netns add ${this.#name}`);
      for (const { port, name, macaddr } of nics) {
        await ip(`link add ${port} master ${BRIDGE} up type veth peer ${name} address ${macaddr} netns ${this.#name}`);
      }
      code = await this.#boot(disk);
      await run(here('cgroups.sh'), 'remove', this.#name);
      await ip(...nics.map(({ port }) => `link delete ${port}`), `netns delete ${this.#name}`);
      await rm(join(this.#folder, 'work'), { recursive: true, force: true });
      if (code && code !== REBOOT) console.error(await readFile(join(this.#folder, 'console.log'), 'utf8'));
    }
  }

  async #boot({ upper, lower, state }) {
    const log = await open(join(this.#folder, 'console.log'), 'a');
    try {
      if (this.#killed) return null;
      const args = [
        `--net=/run/netns/${this.#name}`,
        'unshare',
        '--mount',
        here('boot.sh'),
        upper,
        lower.join(':'),
        state,
      ];
      this.#nspawn = spawn('nsenter', args, { cwd: this.#folder, stdio: ['ignore', log.fd, log.fd], detached: true });
      return (await once(this.#nspawn, 'exit'))[0];
    } finally {
      await log.close();
    }
  }
}
