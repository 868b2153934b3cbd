import type { Finding } from '../../operations/doctor/finding.ts';
import type { Diagnosis } from '../../operations/doctor/index.ts';
import { EXIT } from '../exit.ts';
import type { ReportFlags } from '../options.ts';
import { printNote, perform } from '../session.ts';
import { count, formatJson, labelled, paint, printable, widthOf, type Colour } from '../text.ts';

const COLOURS: Record<Finding['level'], Colour> = { ok: 'green', skipped: 'dim', warning: 'yellow', problem: 'red' };

export async function run(flags: ReportFlags): Promise<number> {
  const { file: files, namespace, env, set, output } = flags;
  const diagnoses = await perform('doctor', { files, namespace, env, set, onNote: printNote });
  const levels = diagnoses.flatMap(({ findings }) => findings.map(({ level }) => level));
  const tally = (level: Finding['level']): string => count(levels.filter((each) => each === level).length, level);
  if (output) console.log(formatJson({ items: diagnoses }));
  else console.log([...diagnoses.map(formatDiagnosis), `${tally('problem')}, ${tally('warning')}.`].join('\n\n'));
  return levels.includes('problem') ? EXIT.failed : EXIT.done;
}

/** The cures stand together and unwrapped, to be pasted in one go. */
function formatDiagnosis({ namespace, name, findings }: Diagnosis): string {
  const cures = [...new Set(findings.flatMap(({ cure = [] }) => cure))].map((line) => `  ${printable(line)}`);
  return [
    paint(process.stdout, 'bold', `ProxmoxCluster ${namespace}/${name}`),
    ...findings.map(formatFinding),
    ...(cures.length > 0 ? ['', 'Run as root on a Proxmox host:', ...cures] : []),
  ].join('\n');
}

function formatFinding({ level, check, message }: Finding): string {
  const line = labelled(`  ${level.padEnd(9)}${check.padEnd(12)}`, message, widthOf(process.stdout));
  return line.replace(level, paint(process.stdout, COLOURS[level], level));
}
