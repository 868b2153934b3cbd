// What a maintenance would do to each host. It only reads.
import type { HostAccess, OtherGuest } from '../../core/hosts.ts';
import { workflowIdOf } from '../../core/ids.ts';
import type { HostTurn, MaintenanceConsent, Obstacle, Staying } from '../../core/maintenance/protocol.ts';
import { explained } from '../../core/reasons.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../proxmox/client/index.ts';
import { whyHostMustStayUp } from '../../proxmox/hosts/readiness.ts';
import { whyPoolsCannotSpare } from '../../temporal/pools.ts';
import { checkPrivileges, READS_CLUSTER, rebootOf, ROLES } from '../doctor/privileges.ts';
import { InputError, unplaced } from '../errors.ts';
import { forecastMoves, type Forecast } from '../hosts/forecast.ts';
import type { Session } from '../session.ts';

export interface MaintenancePlan {
  cluster: string;
  reboot: boolean;
  /** In the order in which they are taken. */
  hosts: HostPlan[];
}

export interface HostPlan {
  host: string;
  machines: PlannedStep[];
  /** Other people's guests that run there. A reboot stops them. */
  otherGuests: OtherGuest[];
  /** What would keep its turn from beginning now. */
  obstacle?: Obstacle;
}

export interface PlannedStep {
  workflowId: string;
  namespace: string;
  name: string;
  vmid: number | null;
  /**
   * `rest`: it cannot move, and does not run. `halt`: the maintenance would halt for it. `moveBack` and `startAgain` are
   * what is left to do in a turn that has begun.
   */
  action: 'move' | 'shutDown' | 'rest' | 'halt' | 'moveBack' | 'startAgain';
  /** A forecast, since each is placed again when its turn comes. */
  to?: string;
  /** Why it does not move. */
  why?: Obstacle;
}

export interface Wishes {
  cluster: string;
  hosts: string[];
  reboot: boolean;
  disrupt?: boolean;
  /** The turn that this plan would go on with, and the machines that have not moved in it. */
  turn?: HostTurn;
  staying?: Staying[];
}

export async function planMaintenance(
  session: Session,
  clients: ProxmoxClients,
  site: Omit<Required<HostAccess>, 'host'>,
  { cluster, hosts, reboot, disrupt, turn, staying }: Wishes,
): Promise<MaintenancePlan> {
  const api = await clients.connect(site.connection);
  await requirePrivileges(api, reboot ? hosts : []);
  const plans: HostPlan[] = [];
  for (const host of hosts) {
    const [{ forecasts, otherGuests }, unsafe] = await Promise.all([
      forecastMoves(session, clients, { ...site, host }, { cluster, reopened: turn?.host }),
      whyHostMustStayUp(api, host).catch(explained),
    ]);
    const machines = forecasts.map((forecast) => stepFor(forecast, staying));
    const going = forecasts.filter((_, index) => machines[index]?.action === 'shutDown').map(({ machine }) => machine);
    const needed = await whyPoolsCannotSpare(await session.temporal(), disrupt ? [] : going);
    const away = turn?.host === host && !turn.wasCordoned ? awayIn(turn, machines) : [];
    plans.push({
      host,
      machines: [...machines, ...away],
      otherGuests: otherGuests.filter(({ isDown }) => !isDown),
      obstacle: unsafe ?? needed,
    });
  }
  return { cluster, reboot, hosts: plans };
}

const awayIn = ({ machines }: HostTurn, here: PlannedStep[]): PlannedStep[] =>
  machines
    .map((ref): PlannedStep => ({
      workflowId: workflowIdOf('machine', ref),
      namespace: ref.namespace,
      name: ref.name,
      vmid: null,
      action: 'moveBack',
    }))
    .filter(({ workflowId }) => !here.some((one) => one.workflowId === workflowId));

/** These last. Any other reason, such as a backup's lock, may pass, and is no cause for a shutdown. */
const TIES = ['CannotMigrate', 'NoRoom'];

function stepFor({ machine, to, why, isDown }: Forecast, staying?: Staying[]): PlannedStep {
  const { workflowId, ref, status } = machine;
  const known = { workflowId, namespace: ref.namespace, name: ref.name, vmid: status.vmid };
  const stayed = staying?.find((one) => workflowIdOf('machine', one.ref) === workflowId);
  const cause = why ?? (stayed && { reason: stayed.reason, message: stayed.message });
  if (isDown && status.forMaintenance) return { ...known, action: 'startAgain' };
  if (!cause) return { ...known, action: 'move', to };
  const mayStop = status.phase === 'Running' && (!!stayed || TIES.includes(cause.reason));
  return { ...known, action: isDown ? 'rest' : mayStop ? 'shutDown' : 'halt', why: cause };
}

export const consentTo = ({ hosts }: MaintenancePlan, disrupt?: boolean): MaintenanceConsent => ({
  shutDown: hosts.flatMap(({ machines }) =>
    machines.flatMap((one) => (one.action === 'shutDown' ? one.workflowId : [])),
  ),
  otherGuests: hosts.flatMap(({ otherGuests }) => otherGuests.map(({ vmid }) => vmid)),
  disrupt,
});

/** A token that cannot see the quorum, Ceph or all guests cannot tell that a host may go down. */
async function requirePrivileges(api: ProxmoxApi, rebooted: string[]): Promise<void> {
  const forReboot = [rebootOf(rebooted), { role: ROLES.vms, path: '/vms', privileges: ['VM.Audit'] }];
  const findings = await checkPrivileges(api, [READS_CLUSTER, ...(rebooted.length > 0 ? forReboot : [])]);
  const lacking = findings.filter(({ level }) => level === 'problem');
  if (lacking.length === 0) return;
  const cures = lacking.flatMap(({ cure = [] }) => cure.map((line) => `  ${line}`));
  throw new InputError(
    [...lacking.map(({ message }) => message), 'To grant that, run this on a host:', ...cures].map(unplaced),
  );
}
