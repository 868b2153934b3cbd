import type { ClusterOptions } from '../../operations/clusters/get.ts';
import { setCordon } from '../../operations/hosts/cordon.ts';
import { withSession } from '../session.ts';
import { printable } from '../text.ts';

export const runner =
  (cordoned: boolean) =>
  async (host: string, { cluster, namespace }: ClusterOptions): Promise<void> => {
    const changed = await withSession((session) => setCordon(session, cordoned, { host, cluster, namespace }));
    console.log(printable(`${host} ${changed ? '' : 'was already '}${cordoned ? 'cordoned' : 'uncordoned'}`));
  };
