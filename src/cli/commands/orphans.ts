import { orphans, type Orphan } from '../../operations/orphans/index.ts';
import { EXIT } from '../exit.ts';
import { printNote, withSession } from '../session.ts';
import { formatTable } from '../table.ts';
import { formatJson, printable } from '../text.ts';

interface Flags {
  file: string[];
  namespace?: string;
  output?: 'json';
  delete?: string[];
}

export async function run({ file: files, output, ...flags }: Flags): Promise<number> {
  const { items, unchecked } = await withSession((session) => orphans(session, { ...flags, files }));
  if (output) console.log(formatJson({ items, unchecked }));
  else if (items.length > 0) console.log(formatTable([HEADING, ...items.map(rowOf)]));
  else console.error(unchecked.length > 0 ? 'There are no orphans in what could be read.' : 'There are no orphans.');

  unchecked.forEach(printNote);
  for (const { name, problem } of items) if (problem) console.error(printable(`error: ${name}: ${problem}`));
  const others = new Set(items.flatMap(({ installation }) => installation ?? []));
  if (others.size > 0 && !flags.delete) {
    printNote(
      `Some of these VMs belong to another installation of Slipway (${[...others].join(', ')}). Delete them only if ` +
        'that installation is gone for good, as it is when you recover from a lost database.',
    );
  }
  if (!output && !flags.delete && items.some(({ kind, machine }) => kind === 'vm' && machine)) {
    printNote('`slipway apply --adopt -f FILE` takes over the VM of a machine that has none.');
  }
  const failed = flags.delete ? items.some(({ problem }) => problem) : unchecked.length > 0;
  return failed ? EXIT.failed : EXIT.done;
}

const HEADING = ['UUID', 'KIND', 'HOST', 'VMID', 'STATE', 'MACHINE', 'NAME', 'CLUSTER', 'INSTALLATION'];

function rowOf(orphan: Orphan): string[] {
  const { uuid, kind, host, vmid, running, machine, name, cluster, installation, deleted } = orphan;
  const state = deleted ? 'deleted' : running ? 'running' : kind === 'vm' ? 'stopped' : 'unused';
  return [uuid, kind, host, String(vmid ?? '-'), state, machine ?? '-', name, cluster, installation ?? '-'];
}
