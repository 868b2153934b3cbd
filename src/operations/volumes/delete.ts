import { explained } from '../../core/reasons.ts';
import { machineTag } from '../../proxmox/marks.ts';
import { destroyVolume } from '../../proxmox/volumes/destroy.ts';
import { mayBeHolder } from '../../proxmox/volumes/marks.ts';
import { clustersFor } from '../clusters/get.ts';
import { InputError, refuseIfAny, unplaced } from '../errors.ts';
import { named, recordEvents } from '../events/record.ts';
import { checkName } from '../kinds/index.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { volumesOf, type Volume } from './get.ts';
import { volumeNamedBy } from './names.ts';

export interface DeleteVolumesOptions {
  names: `volume/${string}`[];
  namespace?: string;
  /** Asked before anything is destroyed. On false, nothing is done and the result is empty. */
  confirm?: (volumes: Volume[]) => Promise<boolean>;
}

export interface DeletedVolume {
  action: 'deleted' | 'absent';
  state: 'done' | 'failed';
  item: Volume | Pick<Volume, 'kind' | 'namespace' | 'name'>;
  problem?: string;
  reason?: string;
}

const SEND_WITHIN_MS = 60_000;

export async function deleteVolumes(session: Session, options: DeleteVolumesOptions): Promise<DeletedVolume[]> {
  const { namespace = 'default', confirm } = options;
  const names = namesIn(options);
  const clusters = clustersFor(session, { namespace });
  return withProxmox(session, [], async (clients) => {
    const all = await volumesOf(session, clients, clusters);
    const doomed = all.filter(({ name }) => names.includes(name));
    refuseIfAny(doomed.flatMap((volume) => objectionTo(volume, doomed) ?? []).map(unplaced));
    if (confirm && doomed.length > 0 && !(await confirm(doomed))) return [];

    const results: DeletedVolume[] = [];
    for (const name of names) {
      const item = doomed.find((one) => one.name === name);
      const cluster = clusters.find(({ spec }) => spec.name === item?.cluster);
      if (!item || !cluster) {
        results.push({ action: 'absent', state: 'done', item: { kind: 'volume', namespace, name } });
        continue;
      }
      const id = {
        tag: machineTag(item.cluster, { namespace, name: item.machine }),
        machine: item.machine,
        name: item.disk,
      };
      const api = await clients.connect(cluster.spec.connection);
      const why = await destroyVolume(api, id, Date.now() + SEND_WITHIN_MS).then(() => undefined, explained);
      if (!why)
        await recordEvents(session, [named('volume', item)], { event: 'Deleted', message: 'Its data is destroyed.' });
      results.push({
        action: 'deleted',
        state: why ? 'failed' : 'done',
        item,
        problem: why?.message,
        reason: why?.reason,
      });
    }
    return results;
  });
}

/** A program in plain JavaScript, and the command line, can pass all the options of `delete`. */
function namesIn(options: DeleteVolumesOptions & { files?: unknown; forget?: boolean }): string[] {
  if (options.forget) throw new InputError('A volume has no record to forget. Leave out --forget to destroy it.');
  const names = options.names.flatMap((text) => volumeNamedBy(text) ?? []);
  if (options.files || names.length < options.names.length)
    throw new InputError(
      'Volumes are deleted by a command of their own. Delete the machines first, and then the volumes.',
    );
  return [...new Set(names.map((name) => checkName(name)))];
}

function objectionTo(volume: Volume, doomed: Volume[]): string | undefined {
  const { name, machine, disk, cluster, state, message, host, vmid } = volume;
  const namesake = doomed.find((one) => one.name === name && (one.machine !== machine || one.cluster !== cluster));
  if (state === 'attached' || !mayBeHolder(volume)) {
    const cure = `Delete machine ${machine}, or take the disk ${disk} out of its manifest and apply that.`;
    return `volume/${name} belongs to VM ${vmid} on ${host}, so nothing was deleted. ${state === 'attached' ? cure : `${message} ${cure}`}`;
  }
  if (!namesake) return undefined;
  return (
    `volume/${name} is more than one volume, so nothing was deleted. To destroy that of machine ${machine} in cluster ` +
    `${cluster}, run \`qm set ${vmid} --protection 0 && qm destroy ${vmid}\` on ${host}.`
  );
}
