import type { Attempt, MachineRecord } from '../../model/machine.ts';
import type { Section } from '../../operations/kinds/kind.ts';

/** What `describe` shows of a machine below its status. The spec holds references to secrets, never their values. */
export function machineSections({ spec, image, verdicts, attempts }: MachineRecord): Section[] {
  const { connection, machineImages: _catalogue, ...cluster } = spec.cluster;
  const secret = connection.credentials.name;
  return [
    {
      title: 'Spec',
      value: {
        ...spec.vm,
        resolvedImage: 'name' in spec.vm.image ? image : undefined,
        scheduling: spec.scheduling,
        cluster: { ...cluster, endpoints: connection.endpoints, secret },
      },
    },
    {
      title: 'Placement',
      table: [
        ['HOST', 'VERDICT', 'SCORE', 'DETAIL'],
        ...verdicts.map(({ host, reason, score, detail }) => [host, reason, score?.toFixed(2) ?? '', detail]),
      ],
    },
    { title: 'Attempts', table: [['#', 'KIND', 'STARTED', 'TOOK', 'OUTCOME'], ...attempts.map(attemptRow)] },
  ];
}

function attemptRow({ number, kind, startedAt, endedAt, outcome, reason, message }: Attempt): string[] {
  const started = new Date(startedAt).toISOString().replace(/\.\d+Z$/, 'Z');
  const took = endedAt === undefined ? '' : `${((endedAt - startedAt) / 1000).toFixed(1)}s`;
  return [String(number), kind, started, took, [outcome ?? 'Under way', reason, message].filter(Boolean).join(': ')];
}
