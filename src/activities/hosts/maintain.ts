// A maintenance's steps. One that waits returns as soon as it has something new to say, and is then called again.
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import type { HostAccess } from '../../core/hosts.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import type { ListedMachine } from '../../core/machine/status.ts';
import type { HostTurn, MaintenanceConsent, Obstacle, RebootMark } from '../../core/maintenance/protocol.ts';
import { assessMembers } from '../../core/pool/member-health.ts';
import { explained } from '../../core/reasons.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../proxmox/client/index.ts';
import {
  addressOf,
  hasRebooted,
  markBeforeReboot,
  readStorages,
  whyHostIsNotBack,
  whyHostMustStayUp,
} from '../../proxmox/hosts/readiness.ts';
import { requireCluster } from '../../proxmox/vm/locate.ts';
import { listMachinesAround, lookAtMachine } from '../../temporal/machines.ts';
import { readPoolsOf, whyPoolsCannotSpare } from '../../temporal/pools.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import { withReasons } from '../edge.ts';
import { isCordoned, powerMachine, until } from './requests.ts';

export type MaintenanceActivities = ReturnType<typeof createMaintenanceActivities>;

type On = Required<HostAccess>;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The type is derived from this table.
export function createMaintenanceActivities(temporal: Client, clients: ProxmoxClients) {
  async function connect(on: On): Promise<ProxmoxApi> {
    const api = await clients.connect(on.connection);
    await requireCluster(api, on);
    return api;
  }

  return withReasons({
    askForPower: powerMachine.bind(null, temporal),

    awaitSafeToTake: (on: On, consent: MaintenanceConsent, shown?: Obstacle): Promise<Obstacle | undefined> =>
      watch(
        shown,
        async () => (await whyHostMustStayUp(await connect(on), on.host)) ?? whyNeeded(temporal, on, consent),
      ),

    async beginTurn(on: On): Promise<HostTurn> {
      const storages = await readStorages(await connect(on), on.host);
      const activeStorages = storages.filter(({ active }) => active).map(({ name }) => name);
      return { host: on.host, wasCordoned: await isCordoned(temporal, on), activeStorages, machines: [], stopped: [] };
    },

    findAvailable: (refs: ObjectRef[]): Promise<string[]> => findMembers(temporal, refs, 'available'),

    readHostAddress: async (on: On): Promise<string> => addressOf(await connect(on), on.host),

    markBeforeReboot: async (on: On): Promise<RebootMark> => markBeforeReboot(await connect(on), on.host),

    /** Temporal never repeats this. */
    async rebootHost(on: On, mark: RebootMark, notAfter: number): Promise<void> {
      const api = await connect(on);
      if (!(await hasRebooted(api, on.host, mark))) await api.until(notAfter).reboot(on.host);
    },

    /** `up`: at the deadline the host still answers, and has not rebooted. `away`: it does not answer. */
    awaitReboot(on: On, mark: RebootMark, withinMs: number): Promise<'rebooted' | 'up' | 'away'> {
      const look = async (): Promise<'rebooted' | 'up'> =>
        (await hasRebooted(await connect(on), on.host, mark)) ? 'rebooted' : 'up';
      const lookOrAway = (): Promise<'rebooted' | 'up' | 'away'> =>
        look().catch((error: unknown) => (explained(error), 'away'));
      return until(lookOrAway, (state) => state === 'rebooted', withinMs);
    },

    awaitHostBack: (on: On, storages: string[], shown?: Obstacle): Promise<Obstacle | undefined> =>
      watch(shown, async () => whyHostIsNotBack(await connect(on), on.host, storages)),

    awaitAvailable: (refs: ObjectRef[], shown?: Obstacle): Promise<Obstacle | undefined> =>
      watch(shown, async () => {
        const [id] = await findMembers(temporal, refs, 'starting');
        const name = id?.split('/').at(-1);
        const message = `${name} runs, and its pool does not count it as available yet. \`slipway get pools\` says why.`;
        return name === undefined ? undefined : { reason: 'WaitingForMember', message };
      }),

    awaitUncordoned: async (on: On): Promise<void> => {
      await until(
        () => isCordoned(temporal, on),
        (cordoned) => !cordoned,
        UNCORDON_WITHIN_MS,
      );
    },
  });
}

/** After that, someone has cordoned it again. */
const UNCORDON_WITHIN_MS = 10_000;

/** What cannot be read is an obstacle too. */
function watch(shown: Obstacle | undefined, look: () => Promise<Obstacle | undefined>): Promise<Obstacle | undefined> {
  // Figures, such as those of Ceph's recovery, change too often to be written to the history each time.
  const wordsOf = (obstacle?: Obstacle): string | undefined => obstacle?.message.replace(/\b[\d.]+\b/g, '');
  return until(
    () => look().catch(explained),
    (obstacle) => !obstacle || wordsOf(obstacle) !== wordsOf(shown),
  );
}

/** Why a pool cannot do without the members that are to be shut down here. */
async function whyNeeded(temporal: Client, on: On, consent: MaintenanceConsent): Promise<Obstacle | undefined> {
  if (consent.disrupt) return undefined;
  const here = (await listMachinesAround(temporal, on.host)).filter(({ status }) => status.host === on.host);
  const going = here.filter(({ workflowId, status }) => consent.shutDown.includes(workflowId) && isUp(status));
  return whyPoolsCannotSpare(temporal, going);
}

const isUp = ({ phase }: ListedMachine['status']): boolean => phase === 'Running';

/** The workflow ids of those of these members that are available, or that run and are not yet. */
async function findMembers(temporal: Client, refs: ObjectRef[], wanted: 'available' | 'starting'): Promise<string[]> {
  const found = await pLimit(CONCURRENCY).map(refs, (ref) => lookAtMachine(temporal, workflowIdOf('machine', ref)));
  const running = found.filter((machine) => machine !== undefined).filter(({ status }) => isUp(status));
  return (await readPoolsOf(temporal, running)).flatMap(({ pool, names }) =>
    assessMembers(pool, Date.now())
      .filter(
        ({ member, health }) => names.includes(member.name) && (health === 'available') === (wanted === 'available'),
      )
      .map(({ member }) => workflowIdOf('machine', { ...pool.ref, name: member.name })),
  );
}
