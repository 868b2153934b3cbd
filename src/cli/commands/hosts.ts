import { describeGuest } from '../../core/hosts.ts';
import type { ClusterOptions } from '../../operations/clusters/get.ts';
import { InputError } from '../../operations/errors.ts';
import type { DrainPlan } from '../../operations/hosts/plan-drain.ts';
import { Consent, clusterNames, listVms } from '../consent.ts';
import { EXIT } from '../exit.ts';
import type { DestroyFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { perform } from '../session.ts';
import { formatTable } from '../table.ts';
import { count, labelled, nameIn, printable, widthOf } from '../text.ts';

type Flags = DestroyFlags & { cluster?: string; dryRun?: boolean; replace?: boolean };

export async function run(host: string, flags: Flags): Promise<number> {
  const { cluster, namespace = 'default', replace, unprotect, deleteLocalData, wait } = flags;
  if ((unprotect || deleteLocalData) && !replace)
    throw new InputError(
      `${unprotect ? '--unprotect' : '--delete-local-data'} goes only with --replace. A migration destroys nothing.`,
    );
  const options = { host, cluster, namespace, replace, unprotect, deleteLocalData, wait };

  if (flags.dryRun) {
    const { plan } = await perform('drain', { ...options, dryRun: true });
    console.log(await formatPlan(namespace, plan, process.stdout));
    console.error('This was a dry run, so nothing was changed.');
    return plan.machines.some(({ action, isDown }) => action === 'stay' && !isDown) ? EXIT.failed : EXIT.done;
  }
  const consent = new Consent('drain', flags);
  consent.requireTerminal();
  const confirm = async (plan: DrainPlan): Promise<boolean> => {
    console.error(await formatPlan(namespace, plan, process.stderr));
    listVms(
      plan.machines.flatMap(({ vm }) => vm ?? []),
      'The disks of the pool members that are replaced if they do not move:',
    );
    const destroys = plan.machines.some(({ replaceable }) => replaceable);
    return consent.ask(`Drain ${host}${destroys ? ', and destroy the VMs of the pool members that do not move' : ''}?`);
  };
  const code = await showProgress(
    flags,
    async (waiting) => (await perform('drain', { ...options, ...waiting, confirm })).progress,
  );
  if (!consent.declined) console.error(printable(`${host} stays cordoned until \`slipway uncordon ${host}\`.`));
  return consent.exitCode(code, 'Nothing was changed.');
}

async function formatPlan(namespace: string, plan: DrainPlan, stream: NodeJS.WriteStream): Promise<string> {
  const { host, cluster, machines, otherGuests, holders } = plan;
  const [width, describeCluster] = [widthOf(stream), await clusterNames()];
  const rows = machines.map((machine) => [
    nameIn(namespace, machine),
    String(machine.vmid ?? '-'),
    machine.action === 'move'
      ? `move to ${machine.to}`
      : machine.action + (machine.action === 'stay' && machine.isDown ? ', stopped' : ''),
    machine.why ? `${machine.why.reason}: ${machine.why.message}` : '',
  ]);
  const others = otherGuests.map(describeGuest).join(', ');
  return [
    labelled(
      '',
      `${host}, of ${describeCluster(namespace, cluster)}, has ${count(machines.length, 'machine')} of Slipway's.`,
      width,
    ),
    rows.length > 0 &&
      formatTable([['NAME', 'VMID', 'PLAN', machines.some(({ why }) => why) ? 'WHY' : ''], ...rows], {
        stream,
        indent: '  ',
      }),
    others && labelled('', `Other people's guests are left there: ${others}.`, width),
    holders.length > 0 &&
      labelled(
        '',
        `Volumes are kept there, in ${holders.map(describeGuest).join(', ')}. Before you retire ${host}, move each with \`qm migrate\`.`,
        width,
      ),
  ]
    .filter(Boolean)
    .join('\n');
}

export const runner =
  (cordoned: boolean) =>
  async (host: string, { cluster, namespace }: ClusterOptions): Promise<void> => {
    const changed = await perform(cordoned ? 'cordon' : 'uncordon', { host, cluster, namespace });
    console.log(printable(`${host} ${changed ? '' : 'was already '}${cordoned ? 'cordoned' : 'uncordoned'}`));
  };
