import type { Difference } from '../../operations/apply/diff.ts';
import { nameOf } from '../../operations/kinds/index.ts';
import { EXIT } from '../exit.ts';
import { changeRows } from '../layouts/tables.ts';
import type { ReportFlags } from '../options.ts';
import { printNote, perform } from '../session.ts';
import { formatTable } from '../table.ts';
import { formatJson, labelled, paint, widthOf } from '../text.ts';

export async function run(flags: ReportFlags & { prune?: boolean }): Promise<number> {
  const { file: files, namespace = 'default', env, set, prune } = flags;
  const items = await perform('diff', { files, namespace, env, set, prune, onNote: printNote });
  if (flags.output) console.log(formatJson({ items }));
  else if (items.length > 0) console.log(items.map((item) => formatDifference(item, namespace)).join('\n\n'));
  else console.error('Nothing differs.');
  return items.length > 0 ? EXIT.failed : EXIT.done;
}

function formatDifference(difference: Difference, namespace: string): string {
  const { kind, action, changes, drift, unread } = difference;
  const name = (difference.namespace === namespace ? '' : `${difference.namespace}/`) + nameOf(difference);
  const heading = (text: string): string => paint(process.stdout, 'bold', `${name} ${text}`);
  if (kind === 'secret') return heading(`would be ${action}: ${changes.map(({ field }) => field).join(', ')}`);
  if (action === 'deleted')
    return heading(
      difference.protected
        ? 'is protected, and would be deleted by --prune --unprotect'
        : 'would be deleted by --prune',
    );
  const table = (rows: string[][]): string => formatTable(rows, { indent: '  ' });
  const needsNewVm = kind === 'machine' && changes.some(({ cost }) => cost === 'new VM');
  const refusal = `\`apply\` refuses what costs a new VM. \`slipway replace ${difference.name} -f FILE\` builds one.`;
  return [
    action === 'created' && heading('would be created'),
    changes.length > 0 && [heading('would change:'), table([['FIELD', 'OLD', 'NEW', 'COST'], ...changeRows(changes)])],
    needsNewVm && labelled('  ', refusal, widthOf(process.stdout)),
    drift.length > 0 &&
      kind === 'pool' && [
        heading('was scaled by hand, and stays so until spec.replicas changes:'),
        table([['FIELD', 'NOW', 'APPLIED'], ...changeRows(drift).map((row) => row.slice(0, 3))]),
      ],
    drift.length > 0 &&
      kind !== 'pool' && [
        heading('has drifted:'),
        table([['FIELD', 'ON THE VM', 'APPLIED', 'COST TO MEND'], ...changeRows(drift)]),
      ],
    unread && [heading('could not be compared with its VM:'), labelled('  ', unread, widthOf(process.stdout))],
  ]
    .flat()
    .filter(Boolean)
    .join('\n');
}
