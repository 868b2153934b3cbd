// Asking before something is destroyed.
import { HAS_LOCAL_DATA } from '../core/pool/preview.ts';
import { someOf } from '../core/words.ts';
import type { Doomed, DoomedVm } from '../operations/doomed.ts';
import { InputError } from '../operations/errors.ts';
import { nameOf } from '../operations/kinds/index.ts';
import { EXIT } from './exit.ts';
import { LAYOUTS } from './layouts/index.ts';
import { hostsOf } from './layouts/tables.ts';
import { confirm, perform } from './session.ts';
import { formatTable } from './table.ts';
import { count, labelled, widthOf } from './text.ts';

/** One command's question, and what came of it. `verb` is what the command does, such as `delete`. */
export class Consent {
  readonly #verb: string;
  readonly #flags: { yes?: boolean; file?: string[] };
  declined = false;

  constructor(verb: string, flags: { yes?: boolean; file?: string[] }) {
    this.#verb = verb;
    this.#flags = flags;
  }

  requireTerminal(): void {
    const { yes, file } = this.#flags;
    if (yes || (process.stdin.isTTY && !file?.includes('-'))) return;
    throw new InputError(`There is no terminal to ask on. Add --yes to ${this.#verb} without being asked.`);
  }

  async ask(question: string): Promise<boolean> {
    this.requireTerminal();
    this.declined = !this.#flags.yes && !(await confirm(question));
    return !this.declined;
  }

  exitCode(code: number, nothingDone: string): number {
    if (this.declined) console.error(nothingDone);
    return this.declined ? EXIT.failed : code;
  }
}

/** Returns what names a cluster with its address, since a name alone does not tell a lab from production. */
export async function clusterNames(): Promise<(namespace: string, cluster: string) => string> {
  const known = await perform('getEndpoints', {});
  return (namespace, cluster) => {
    const found = known.find((one) => one.namespace === namespace && one.name === cluster);
    return `cluster ${cluster}${found ? ` at ${hostsOf([found.endpoint])}` : ''}`;
  };
}

/** Lists them, and returns the words for them and for their VMs. */
export async function listDoomed(items: Doomed[]): Promise<[these: string, theirVms: string]> {
  const describeCluster = await clusterNames();
  const clusterOf = ({ namespace, cluster }: Doomed): string => (cluster ? describeCluster(namespace, cluster) : '');
  const rows = items.map((item) => [nameOf(item), item.phase, LAYOUTS[item.kind].brief(item), clusterOf(item)]);
  console.error(formatTable(rows, { stream: process.stderr, indent: '  ', titles: [] }));
  listVms(items.flatMap(({ vms }) => vms));
  const taken = items.filter(({ takenOver }) => takenOver).map(nameOf);
  if (taken.length > 0)
    say(`Another installation has taken over VMs of ${taken.join(', ')}. Those VMs stay as they are.`);
  return items.length === 1
    ? ['this', items[0]?.kind === 'machine' ? 'its VM' : 'its VMs']
    : [`these ${items.length}`, 'their VMs'];
}

/** Lists the members that a rollout or a scale-down takes, and returns the words for their VMs. */
export async function listLostMembers(members: Doomed[]): Promise<string> {
  const describeCluster = await clusterNames();
  const clusters = new Set(members.map(({ namespace, cluster = '' }) => describeCluster(namespace, cluster)));
  const vms = members.flatMap(({ name, why, vms: [vm = { name, host: '-', disks: [] }] }) => ({ ...vm, why }));
  listVms(vms, `This destroys ${count(vms.length, 'VM')} of ${[...clusters].join(' and ')}:`);
  const changes = members.flatMap((member) => member.changes ?? []);
  const fields = [...new Set(changes.map(({ field }) => field.replace('kubeadm.', '')))].join(', ');
  if (fields) say(`A running VM does not take the new ${fields}.`);
  if (fields && changes.every(({ cost }) => cost !== 'new VM'))
    say('A MachineDeployment with the annotation `slipway/update: in-place` keeps its VMs, and restarts them instead.');
  return members.length === 1 ? 'this VM and its disks' : `these ${members.length} VMs and their disks`;
}

type Row = Omit<DoomedVm, 'vmid'> & { vmid?: number; why?: string };

export function listVms(vms: Row[], title = 'The disks that would be destroyed:'): void {
  if (vms.length === 0) return;
  // A row for each disk, so that no terminal is too narrow to show them all.
  const whyOf = ({ why = '', hasLocalData }: Row): string => (hasLocalData ? HAS_LOCAL_DATA : why);
  const rows = vms
    .map((vm) => ({ ...vm, why: whyOf(vm) }))
    .flatMap(({ name, host, vmid, disks, why }) =>
      (disks.length > 0 ? disks : [{ drive: '-', size: '-', storage: '-' }]).map(
        ({ drive, size, storage = '-' }, index) =>
          index === 0
            ? [name, host, String(vmid ?? '-'), drive, size, storage, why]
            : ['', '', '', drive, size, storage, ''],
      ),
    );
  const heading = ['MACHINE', 'HOST', 'VMID', 'DISK', 'SIZE', 'STORAGE', vms.some(whyOf) ? 'WHY' : ''];
  say(title);
  console.error(formatTable([heading, ...rows], { stream: process.stderr, indent: '  ' }));
  const kept = vms.flatMap(({ volumes = [] }) => volumes);
  if (kept.length > 0) say(`${kept.length === 1 ? 'This volume is' : 'These volumes are'} kept: ${kept.join(', ')}.`);
  const first = vms.find(({ unread }) => unread);
  const names = vms.filter(({ unread }) => unread).map(({ name }) => name);
  if (first) say(`The disks of ${someOf(names, 1)} are those of the manifest, and there may be more. ${first.unread}`);
}

const say = (text: string): void => console.error(labelled('', text, widthOf(process.stderr)));
