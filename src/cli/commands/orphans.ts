import type { DoomedOrphan, Orphan } from '../../operations/orphans/index.ts';
import { Consent, listVms } from '../consent.ts';
import { EXIT } from '../exit.ts';
import type { ReportFlags } from '../options.ts';
import { printNote, perform } from '../session.ts';
import { formatTable } from '../table.ts';
import { count, formatJson, printable } from '../text.ts';

type Flags = ReportFlags & { delete?: string[]; yes?: boolean };

export async function run({ file: files, output, ...flags }: Flags): Promise<number> {
  // A script has named each UUID, which is its consent.
  const consent = new Consent('delete', { yes: flags.yes || !process.stdin.isTTY || files.includes('-') });
  const confirm = (vms: DoomedOrphan[]): Promise<boolean> => {
    listVms(vms);
    noteOtherInstallations(vms);
    return consent.ask(`Destroy ${count(vms.length, 'VM')}, with these disks?`);
  };
  const { items, unchecked } = await perform('orphans', {
    files,
    namespace: flags.namespace,
    env: flags.env,
    delete: flags.delete,
    confirm,
  });
  if (consent.declined) return consent.exitCode(EXIT.failed, 'Nothing was deleted.');
  if (output) console.log(formatJson({ items, unchecked }));
  else if (items.length > 0) console.log(formatTable([HEADING, ...items.map(rowOf)]));
  else console.error(unchecked.length > 0 ? 'There are no orphans in what could be read.' : 'There are no orphans.');

  unchecked.forEach(printNote);
  for (const { name, problem } of items) if (problem) console.error(printable(`error: ${name}: ${problem}`));
  if (!flags.delete) noteOtherInstallations(items);
  if (!output && !flags.delete && items.some(({ kind, machine }) => kind === 'vm' && machine)) {
    printNote('`slipway apply --adopt -f FILE` takes over the VM of a machine that has none.');
  }
  const failed = flags.delete ? items.some(({ problem }) => problem) : unchecked.length > 0;
  return failed ? EXIT.failed : EXIT.done;
}

function noteOtherInstallations(items: Pick<Orphan, 'installation'>[]): void {
  const others = new Set(items.flatMap(({ installation }) => installation ?? []));
  if (others.size === 0) return;
  printNote(
    `Some of these VMs belong to another installation of Slipway (${[...others].join(', ')}). Delete them only if ` +
      'that installation is gone for good, as it is when you recover from a lost database.',
  );
}

const HEADING = ['UUID', 'KIND', 'HOST', 'VMID', 'STATE', 'MACHINE', 'NAME', 'CLUSTER', 'INSTALLATION'];

const IDLE: Partial<Record<Orphan['kind'], string>> = { vm: 'stopped', volume: 'kept' };

function rowOf(orphan: Orphan): string[] {
  const { uuid, kind, host, vmid, running, machine, name, cluster, installation, deleted } = orphan;
  const state = deleted ? 'deleted' : running ? 'running' : (IDLE[kind] ?? 'unused');
  return [uuid, kind, host, String(vmid ?? '-'), state, machine ?? '-', name, cluster, installation ?? '-'];
}
