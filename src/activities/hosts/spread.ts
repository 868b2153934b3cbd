import type { Connection } from '../../core/connection.ts';
import type { ObjectRef } from '../../core/ids.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import type { ListedMachine } from '../../core/machine/status.ts';
import { SEARCH_ATTRIBUTES } from '../../core/memo.ts';
import { ignoring } from '../../proxmox/client/errors.ts';
import type { ProxmoxClients } from '../../proxmox/client/index.ts';
import { readInventory } from '../../proxmox/hosts/inventory.ts';
import { isUneven, planSpread, type Departure } from '../../proxmox/hosts/spread.ts';
import { groupTag } from '../../proxmox/marks.ts';
import { planMove } from '../../proxmox/vm/migrate.ts';
import { listMachines } from '../../temporal/machines.ts';
import type { ActivityDependencies } from '../dependencies.ts';
import { withReasons } from '../edge.ts';

export type SpreadActivities = ReturnType<typeof createSpreadActivities>;

/** Members are alike, so a few of each host stand for the rest. */
const ASKED_PER_HOST = 3;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The type is derived from this table.
export function createSpreadActivities({ temporal, schedulerSettings }: ActivityDependencies, clients: ProxmoxClients) {
  return withReasons({
    /** The first migration of a member that `slipway rebalance` would make, if no host were cordoned. */
    async findBetterSpread(
      connection: Connection,
      pool: ObjectRef,
      group: string,
    ): Promise<{ from: string; to: string } | undefined> {
      const [api, tag] = [await clients.connect(connection), groupTag(group)];
      const [online, guests] = await Promise.all([api.onlineHosts(), api.freshGuests()]);
      const hosts = guests.filter(({ tags }) => tags.includes(tag)).map(({ node }) => node);
      if (!isUneven(hosts, online)) return undefined;

      const listed = await listMachines(temporal, `${SEARCH_ATTRIBUTES.pool} = ${JSON.stringify(pool.name)}`);
      const members = listed.filter(({ ref }) => ref.source === pool.source && ref.namespace === pool.namespace);
      async function examine({ workflowId }: ListedMachine, from: string): Promise<Departure> {
        const record = await temporal.workflow.getHandle(workflowId).query<MachineRecord>('record');
        const planning = record.claim && planMove(api, record.claim, { ...record, from });
        return { request: (await planning?.catch(ignoring('CannotMigrate', 'NoRoom')))?.request };
      }
      const inventory = await readInventory(api, { pci: true });
      const options = { examine, settings: schedulerSettings, askedPerHost: ASKED_PER_HOST };
      const [move] = (await planSpread(inventory, members, options)).moves;
      return move && { from: move.from, to: move.to };
    },
  });
}
