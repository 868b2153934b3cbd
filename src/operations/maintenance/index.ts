import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { randomUUID } from 'node:crypto';
import { FILE_SOURCE, taskQueueOf } from '../../core/ids.ts';
import {
  cancelCommandOf,
  GO_ON_SIGNAL,
  hostsLeft,
  maintenanceIdOf,
  TAKE_OVER_SIGNAL,
  type HostTurn,
  type Maintenance,
  type MaintenanceConsent,
  type MaintenanceStatus,
} from '../../core/maintenance/protocol.ts';
import { searchAttributesOf, STATUS_MEMO, VERSION_MEMO } from '../../core/memo.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import { siteOf } from '../../proxmox/hosts/place.ts';
import { readMaintenance, listMaintenances, type KnownMaintenance } from '../../temporal/maintenance.ts';
import { readCordons } from '../../temporal/records.ts';
import { signalIfRunning } from '../../temporal/workflows.ts';
import { chooseCluster, type ClusterOptions } from '../clusters/get.ts';
import { InputError } from '../errors.ts';
import { checkWait } from '../follow.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { followMaintenance, isPaused, type Following, type FollowOptions, type MaintenanceProgress } from './follow.ts';
import { consentTo, planMaintenance, type MaintenancePlan } from './plan.ts';

export interface MaintainOptions extends ClusterOptions, FollowOptions {
  hosts: string[] | 'all';
  /** A shell command, which runs here for each empty host with `SLIPWAY_HOST` and `SLIPWAY_HOST_ADDRESS` set. */
  run?: string;
  reboot?: boolean;
  /** Members that cannot move go down at once and undrained, whatever that costs their cluster. */
  disrupt?: boolean;
  /** Only make the plan. */
  dryRun?: boolean;
  /** Asked before anything is done. Only a true from this accepts that a reboot stops other people's guests. */
  confirm?: (plan: MaintenancePlan) => Promise<boolean>;
}

export interface MaintainResult {
  plan: MaintenancePlan;
  /** Unset after a dry run, or a no. */
  progress?: MaintenanceProgress;
}

/** With the hosts and options of a maintenance that is under way, it plans the rest of that one anew, and goes on. */
export async function maintain(session: Session, options: MaintainOptions & Following): Promise<MaintainResult> {
  const { run, reboot = false, disrupt, confirm } = options;
  checkWait(options.wait);
  if (run !== undefined && /^\s*(-|$)/.test(run))
    throw new InputError(`--run has no command. Give it one, as in --run ./patch.sh, or leave it out.`);
  const { namespace, spec } = chooseCluster(session, options);
  const { name: cluster, connection } = spec;
  const { wanted, underWay, plan } = await withProxmox(session, [], async (clients) => {
    const api = await clients.connect(connection);
    const [site, clusterId, named] = await Promise.all([siteOf(api), api.clusterId(), chooseHosts(api, options.hosts)]);
    const last = await readMaintenance(await session.temporal(), site);
    const underWay = last?.isRunning ? requireSame(last.status, named, options) : undefined;
    const turn = underWay ? undefined : await unfinishedTurnOf(session, last, named);
    const hosts = underWay ? hostsLeft(underWay) : [...new Set([turn?.host ?? [], named].flat())];
    const access = { site, clusterId, connection };
    const plan = await planMaintenance(session, clients, access, {
      cluster,
      hosts,
      reboot,
      disrupt,
      staying: underWay?.staying,
      turn: underWay?.turn ?? turn,
    });
    return { wanted: { ...access, namespace, cluster, hosts, reboot, turn }, underWay, plan };
  });
  if (options.dryRun || (confirm && !(await confirm(plan)))) return { plan };

  const consent = { ...consentTo(plan, disrupt), ...(!confirm && { otherGuests: [] }) };
  const commandQueue = underWay?.commandQueue ?? (run && `${taskQueueOf('command')}-${randomUUID()}`);
  const status = underWay
    ? await renewConsent(session, underWay, consent)
    : await start(session, { ...wanted, commandQueue, consent, done: [], displaced: [], pauses: 0 });
  if (run && commandQueue) await session.caller.command(wanted.site, commandQueue).keep(run);
  const answered = status.phase === 'Halted' ? status.pauses : undefined;
  const known = { status, isRunning: true, offersCommand: false };
  return { plan, progress: await followMaintenance(session, known, { ...options, answered }) };
}

async function chooseHosts(api: ProxmoxApi, named: MaintainOptions['hosts']): Promise<string[]> {
  const all = (await api.nodes()).map(({ node }) => node).sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
  if (named === 'all') return all;
  const unknown = named.find((host) => !all.includes(host));
  if (unknown !== undefined) throw new InputError(`The cluster has no host ${unknown}. It has ${all.join(', ')}.`);
  if (named.length === 0) throw new InputError(`Name the hosts to maintain. The cluster has ${all.join(', ')}.`);
  return [...new Set(named)];
}

function requireSame(status: MaintenanceStatus, hosts: string[], { run, reboot }: MaintainOptions): MaintenanceStatus {
  const isSame = (some: string[]): boolean => some.length === hosts.length && some.every((one) => hosts.includes(one));
  const hasSameSteps = !!run === !!status.commandQueue && !!reboot === status.reboot;
  if (hasSameSteps && (isSame(status.hosts) || isSame(hostsLeft(status)))) return status;
  const flags = [status.commandQueue ? '--run COMMAND' : [], status.reboot ? '--reboot' : []].flat();
  throw new InputError(
    `Another maintenance is under way: ${status.message} ` +
      `Go on with \`slipway maintain ${[...status.hosts, ...flags].join(' ')}\`, or end it with \`${cancelCommandOf(status)}\`.`,
  );
}

/** What a maintenance that has ended badly left of one of these hosts, unless someone has tidied up since. */
async function unfinishedTurnOf(
  session: Session,
  last: KnownMaintenance | undefined,
  hosts: string[],
): Promise<HostTurn | undefined> {
  const { turn, site = '' } = last?.status ?? {};
  if (!turn || !hosts.includes(turn.host)) return undefined;
  return (await readCordons(await session.temporal(), site)).includes(turn.host)
    ? { ...turn, reboot: undefined }
    : undefined;
}

async function start(session: Session, record: Maintenance): Promise<MaintenanceStatus> {
  const { site, namespace, cluster } = record;
  const [phase, reason] = ['Maintaining', 'WaitingForWorker'] as const;
  const message = 'No worker has picked this up yet. If that lasts, start one with `slipway worker`.';
  const status = { ...record, phase, reason, message };
  await (
    await session.temporal()
  ).workflow
    .start('maintain', {
      ...{ workflowId: maintenanceIdOf(site), taskQueue: taskQueueOf(FILE_SOURCE), args: [record] },
      memo: { ...VERSION_MEMO, [STATUS_MEMO]: status },
      typedSearchAttributes: searchAttributesOf({ phase, reason, cluster, namespace }),
      staticSummary: `Maintain the hosts of cluster ${cluster}`,
    })
    .catch((error: unknown) => {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      throw new InputError('Someone has just started a maintenance. Run this again to see it.');
    });
  return status;
}

/** It ends a halt, and never a wait for a person's work. */
async function renewConsent(
  session: Session,
  status: MaintenanceStatus,
  { shutDown, otherGuests, disrupt }: MaintenanceConsent,
): Promise<MaintenanceStatus> {
  const consent = {
    shutDown: [...new Set([...status.consent.shutDown, ...shutDown])],
    otherGuests: [...new Set([...status.consent.otherGuests, ...otherGuests])],
    disrupt,
  };
  const pause = status.phase === 'Halted' ? status.pauses : -1;
  await signalIfRunning(await session.temporal(), maintenanceIdOf(status.site), GO_ON_SIGNAL.name, { pause, consent });
  return status;
}

/** Ends a halt, or a wait for a person's work, and follows the rest. */
export async function retryMaintenance(
  session: Session,
  options: ClusterOptions & Following,
): Promise<MaintenanceProgress> {
  const known = await findLatest(session, options);
  const { status, isRunning } = known;
  if (!isRunning) throw noneUnderWay(status.cluster);
  const { site, commandQueue, hosts, reboot } = status;
  if (commandQueue && !(await session.caller.command(site, commandQueue).isHere()))
    throw new InputError(
      'Its command was given on another computer. To go on from here, run ' +
        `\`slipway maintain ${hosts.join(' ')} --run COMMAND${reboot ? ' --reboot' : ''}\`.`,
    );
  const answered = isPaused(status) ? status.pauses : undefined;
  if (answered === undefined) await takeOver(session, site);
  else await signalIfRunning(await session.temporal(), maintenanceIdOf(site), GO_ON_SIGNAL.name, { pause: answered });
  return followMaintenance(session, known, { ...options, answered });
}

/** It also puts back what one that has ended badly has left. */
export async function cancelMaintenance(
  session: Session,
  options: ClusterOptions & Following,
): Promise<MaintenanceProgress> {
  const last = await findLatest(session, options);
  const known = last.isRunning ? last : await resumeTurn(session, last);
  await takeOver(session, known.status.site);
  await (await session.temporal()).workflow.getHandle(maintenanceIdOf(known.status.site)).cancel();
  return followMaintenance(session, known, { ...options, isCancelling: true });
}

const takeOver = async (session: Session, site: string): Promise<boolean> =>
  signalIfRunning(await session.temporal(), maintenanceIdOf(site), TAKE_OVER_SIGNAL.name);

async function resumeTurn(session: Session, last: KnownMaintenance): Promise<KnownMaintenance> {
  const turn = await unfinishedTurnOf(session, last, last.status.hosts);
  if (!turn) throw noneUnderWay(last.status.cluster);
  const { phase: _phase, reason: _reason, message: _message, staying: _staying, ...record } = last.status;
  const status = await start(session, {
    ...record,
    turn,
    reboot: false,
    commandQueue: undefined,
    displaced: [],
    warnings: [],
  });
  return { status, isRunning: true, offersCommand: false };
}

/** It asks only Temporal. The host of the only endpoint may be down, and this home may not know the cluster. */
async function findLatest(session: Session, options: ClusterOptions & FollowOptions): Promise<KnownMaintenance> {
  checkWait(options.wait);
  const { namespace = 'default', cluster } = options;
  const all = await listMaintenances(await session.temporal());
  const named = all.filter(
    ({ status }) => status.namespace === namespace && status.cluster === (cluster ?? status.cluster),
  );
  const [found, other] = named.filter(({ isRunning, status }) => isRunning || status.turn);
  if (!found) throw noneUnderWay(cluster);
  if (other)
    throw new InputError(`Say which cluster, with --cluster: ${found.status.cluster} or ${other.status.cluster}.`);
  return found;
}

const noneUnderWay = (cluster?: string): InputError =>
  new InputError(`No maintenance ${cluster ? `of cluster ${cluster} ` : ''}is under way.`);
