// Follows one named disk through a replacement, a deletion and a return. The test cannot read a disk, so it follows
// the hand-overs in Proxmox's tasks.
import { check, checkBuilt, checkGone } from '../checks.js';
import { FORCED } from './day-two.js';

export async function volume(run) {
  const { manifests, slipway, belongings, proxmox } = run;
  const machine = manifests.withDisk('data');
  const { name } = machine;
  const volumeName = `${name}-data`;
  // A guest with a volume is given minutes to shut down, and this one may never do so.
  const stop = () => slipway.run(['stop', name, ...FORCED]);

  await run.apply(manifests.withDisk());
  await run.apply(machine);
  const first = await checkBuilt(run, name);
  await driveOf(run, first);

  await stop();
  await slipway.run(['replace', name, '--yes']);
  const second = await checkBuilt(run, name);
  check(second.uuid !== first.uuid, `${name} still has its first VM.`);
  await checkHandOvers(run, second, 2);

  await stop();
  await slipway.delete(machine.objects);
  const { holders } = await belongings.find(proxmox);
  check(holders.length === 1, `After the deletion, ${holders.length} VMs keep ${volumeName}, not one.`);
  const kept = (await proxmox.config(holders[0])).scsi0?.split(',')[0];
  check(kept, `VM ${holders[0].vmid} has no disk.`);
  check((await slipway.volumes()).includes(volumeName), `get volumes does not list ${volumeName}.`);

  await run.apply(machine);
  await checkHandOvers(run, await checkBuilt(run, name), 4);

  await stop();
  await slipway.delete(machine.objects);
  run.applied.delete(name);
  await slipway.run(['delete', `volume/${volumeName}`, '--yes']);
  checkGone([...(await belongings.find(proxmox)).holders, ...(await belongings.strayDisks(proxmox))]);
  return `A disk was named, and outlived a replacement and, as ${kept}, a deletion. It came back, and was then deleted.`;
}

async function driveOf({ proxmox }, vm) {
  const config = await proxmox.config(vm);
  const drives = Object.keys(config).filter((key) => String(config[key]).split(',').includes('serial=data'));
  check(drives.length === 1, `VM ${vm.vmid} has ${drives.length} drives with the volume's serial number, not one.`);
  return drives[0];
}

/** The disk has changed hands so often, and last from its holder to this VM. So it is the same disk, and no new one. */
async function checkHandOvers(run, vm, least) {
  const { proxmox, belongings } = run;
  const tasks = (await proxmox.tasksOf({ host: vm.host }, 'qmmove')).filter(({ status }) => status === 'OK');
  // Each is called FROM-DRIVE>TO-DRIVE.
  const to = `>${vm.vmid}-${await driveOf(run, vm)}`;
  const holder = tasks.find(({ id }) => id.endsWith(to))?.id.split('-')[0];
  check(holder, `No task handed the volume to VM ${vm.vmid}.`);
  const { length } = tasks.filter(({ id }) => id.includes(`${holder}-`));
  check(length >= least, `VM ${holder} took or gave the volume ${length} times, not ${least}.`);
  checkGone([...(await belongings.find(proxmox)).holders, ...(await belongings.strayDisks(proxmox))]);
}
