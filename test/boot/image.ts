import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { cachePath } from '../support/debian-packages.ts';

const run = promisify(execFile);

const SUITE = process.env.SLIPWAY_BOOT_SUITE ?? 'bookworm';
const PACKAGES =
  'systemd-sysv,udev,dbus,iproute2,e2fsprogs,openssh-client,cloud-init,qemu-guest-agent,linux-image-cloud-amd64,initramfs-tools';

/** Written before the packages are installed, so that the initramfs is built only once. */
const FILES = {
  'etc/initramfs-tools/conf.d/small': 'MODULES=list\n',
  // Without the CD drivers here, the drive can appear after cloud-init has looked for it.
  'usr/share/initramfs-tools/modules.d/guest': 'virtio_pci\nvirtio_blk\next4\nata_piix\nvirtio_scsi\nsr_mod\nisofs\n',
  // With two sources to choose from, the guest looks for a seed at every boot, as a stock image does.
  'etc/cloud/cloud.cfg.d/99-guest.cfg': 'datasource_list: [NoCloud, ConfigDrive, None]\nlocale: false\n',
  'etc/fstab': '/dev/vda / ext4 defaults 0 0\n',
};

const OPTIONS = [
  '--variant=apt',
  `--include=${PACKAGES}`,
  '--dpkgopt=force-unsafe-io',
  '--dpkgopt=path-exclude=/usr/share/doc/*',
  '--dpkgopt=path-exclude=/usr/share/locale/*',
  '--setup-hook=sync-in files /',
  ...[
    'chroot "$1" systemctl enable systemd-networkd',
    'chroot "$1" systemctl mask e2scrub_reap.service apt-daily.timer apt-daily-upgrade.timer',
    'truncate -s 0 "$1/etc/machine-id"',
    'download /vmlinuz vmlinuz',
    'download /initrd.img initrd',
  ].map((hook) => `--customize-hook=${hook}`),
];

export interface GuestImage {
  disk: string;
  kernel: string;
  initrd: string;
}

/** A small Debian with cloud-init and the guest agent. Built once per recipe, into the user's cache. */
export async function guestImage(): Promise<GuestImage> {
  const recipe = createHash('sha256')
    .update(JSON.stringify([FILES, OPTIONS]))
    .digest('hex');
  const home = cachePath('guests', `${SUITE}-${recipe.slice(0, 12)}`);
  if (!existsSync(home)) await build(home);
  return { disk: join(home, 'disk.raw'), kernel: join(home, 'vmlinuz'), initrd: join(home, 'initrd') };
}

async function build(home: string) {
  if (process.getuid() !== 0) throw new Error(`Building the guest image into ${home} needs root, this once.`);
  const cwd = `${home}.partial`;
  await removeTree(cwd);
  for (const [path, text] of Object.entries(FILES)) {
    await mkdir(dirname(join(cwd, 'files', path)), { recursive: true });
    await writeFile(join(cwd, 'files', path), text);
  }
  await run('mmdebstrap', ['--mode=root', ...OPTIONS, SUITE, 'root'], { cwd, maxBuffer: Infinity });
  await run('mke2fs', ['-q', '-t', 'ext4', '-d', 'root', 'disk.raw', '1G'], { cwd });
  await removeTree(join(cwd, 'root'));
  await rename(cwd, home);
}

/** A build that was killed can leave this machine's /dev mounted in the tree, so removal stays on one file system. */
const removeTree = (path: string) => run('rm', ['-rf', '--one-file-system', path]);
