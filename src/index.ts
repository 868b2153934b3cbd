// The command line's operations, for programs. docs/library.md shows how to use them.
import type { z } from 'zod';
import { Operator } from './client/operator.ts';
import type { SlipwayEvent } from './core/events/event.ts';
import type { ProvisionRequest } from './core/machine/provision.ts';
import type { proxmoxMachineSpecSchema } from './manifests/cluster-api/schemas/machine.ts';
import type { Difference } from './operations/apply/diff.ts';
import type { Plan, PlanOptions } from './operations/apply/dry-run.ts';
import type { ApplyOptions } from './operations/apply/index.ts';
import type { Cluster, ClusterOptions } from './operations/clusters/get.ts';
import type { DeleteOptions } from './operations/delete.ts';
import type { Doomed } from './operations/doomed.ts';
import type { EventOptions } from './operations/events/get.ts';
import type { Progress } from './operations/follow.ts';
import type { Description, GetOptions } from './operations/get.ts';
import type { HostOptions } from './operations/hosts/cordon.ts';
import type { DrainOptions, DrainResult } from './operations/hosts/drain.ts';
import type { Host } from './operations/hosts/get.ts';
import type { RebalanceOptions, RebalanceResult } from './operations/hosts/rebalance.ts';
import type { FollowOptions, MaintenanceProgress } from './operations/maintenance/follow.ts';
import type { MaintainOptions, MaintainResult } from './operations/maintenance/index.ts';
import type { MaintenancePlan } from './operations/maintenance/plan.ts';
import type { Imported, ImportOptions } from './operations/import.ts';
import type { ItemOf, KindName } from './operations/kinds/index.ts';
import type { BackupOptions, KubeconfigOptions, RestoreOptions, StoredBackup } from './operations/kubernetes/index.ts';
import type { PauseOptions } from './operations/pause.ts';
import type { StartOptions, StopOptions } from './operations/power.ts';
import type { ReplaceOptions } from './operations/replace.ts';
import type { RetryOptions } from './operations/retry.ts';
import type { ScaleOptions } from './operations/scale.ts';
import type { SessionOptions } from './operations/session.ts';
import type { DeletedVolume, DeleteVolumesOptions } from './operations/volumes/delete.ts';
import type { Volume } from './operations/volumes/get.ts';
import { namesVolumes } from './operations/volumes/names.ts';

export { InputError } from './operations/errors.ts';
export { StatusUpdater } from './operations/status-updater.ts';
export type {
  ApplyOptions,
  BackupOptions,
  Cluster,
  DeletedVolume,
  DeleteOptions,
  DeleteVolumesOptions,
  Description,
  Difference,
  Doomed,
  DrainOptions,
  DrainResult,
  EventOptions,
  GetOptions,
  Host,
  HostOptions,
  Imported,
  ImportOptions,
  KubeconfigOptions,
  MaintainOptions,
  MaintainResult,
  MaintenancePlan,
  MaintenanceProgress,
  PauseOptions,
  Plan,
  PlanOptions,
  Progress,
  RebalanceOptions,
  RebalanceResult,
  ReplaceOptions,
  RestoreOptions,
  RetryOptions,
  ScaleOptions,
  SlipwayEvent,
  StartOptions,
  StopOptions,
  StoredBackup,
  Volume,
};
export type Machine = ItemOf<'machines'>;
export type Pool = ItemOf<'pools'>;
export type KubernetesCluster = ItemOf<'kubernetes'>;

export type ProvisionInput = Omit<ProvisionRequest, 'spec'> & {
  spec: Omit<z.input<typeof proxmoxMachineSpecSchema>, 'cloudInit'>;
};
/** The workflow `provision`, on the queue `slipway-file`: `client.workflow.execute<Provision>('provision', …)`. */
export type Provision = (input: ProvisionInput) => Promise<Machine>;

/** What `get` lists that is no workflow. */
const LISTS = { backups: 'getBackups', volumes: 'getVolumes', hosts: 'getHosts', clusters: 'getClusters' } as const;

/**
 * It connects at the first call, to the same service as the command line would. Bad input is an `InputError`, and
 * nothing was done. A machine that fails is a result, not an exception.
 */
export class Slipway {
  readonly #operator: Operator;

  constructor(options?: SessionOptions) {
    this.#operator = new Operator(options);
  }

  apply(options: ApplyOptions): Promise<Progress[]> {
    return this.#operator.run('apply', options);
  }

  /** What `apply` would do. It writes nothing. */
  plan(options: PlanOptions): Promise<Plan> {
    return this.#operator.run('plan', options);
  }

  /** The objects that differ from the files, or whose VMs have drifted. It writes nothing. */
  diff(options: Pick<ApplyOptions, 'files' | 'namespace' | 'env' | 'set' | 'prune' | 'onNote'>): Promise<Difference[]> {
    return this.#operator.run('diff', options);
  }

  get(kind: 'hosts', options?: GetOptions): Promise<Host[]>;
  get(kind: 'volumes', options?: GetOptions): Promise<Volume[]>;
  get(kind: 'backups', options?: GetOptions): Promise<StoredBackup[]>;
  get(kind: 'clusters', options?: GetOptions): Promise<Cluster[]>;
  get<Name extends KindName>(kind: Name, options?: GetOptions): Promise<ItemOf<Name>[]>;
  get(kind: string, options: GetOptions = {}): Promise<object[]> {
    if (Object.hasOwn(LISTS, kind)) return this.#operator.run(LISTS[kind as keyof typeof LISTS], options);
    return this.#operator.run('get', { ...options, kind });
  }

  describe(name: string, options: { namespace?: string } = {}): Promise<Description> {
    return this.#operator.run('describe', { ...options, name });
  }

  /** What has happened, oldest first. */
  events(options: EventOptions = {}): Promise<SlipwayEvent[]> {
    return this.#operator.run('events', options);
  }

  retry(options: RetryOptions): Promise<Progress[]> {
    return this.#operator.run('retry', options);
  }

  scale(options: ScaleOptions): Promise<Progress[]> {
    return this.#operator.run('scale', options);
  }

  stop(options: StopOptions): Promise<Progress[]> {
    return this.#operator.run('stop', options);
  }

  start(options: StartOptions): Promise<Progress[]> {
    return this.#operator.run('start', options);
  }

  restart(options: StopOptions): Promise<Progress[]> {
    return this.#operator.run('restart', options);
  }

  replace(options: ReplaceOptions): Promise<Progress[]> {
    return this.#operator.run('replace', options);
  }

  /** Calls off the replacements that still wait. */
  cancelReplace(options: PauseOptions): Promise<Progress[]> {
    return this.#operator.run('cancelReplace', options);
  }

  /** Holds pools' rollouts and healing. */
  pause(options: PauseOptions): Promise<Progress[]> {
    return this.#operator.run('pause', options);
  }

  resume(options: PauseOptions): Promise<Progress[]> {
    return this.#operator.run('resume', options);
  }

  /** False if the host was cordoned already. */
  cordon(options: HostOptions): Promise<boolean> {
    return this.#operator.run('cordon', options);
  }

  /** False if the host was not cordoned. */
  uncordon(options: HostOptions): Promise<boolean> {
    return this.#operator.run('uncordon', options);
  }

  drain(options: DrainOptions): Promise<DrainResult> {
    return this.#operator.run('drain', options);
  }

  /** Takes the hosts in turn. Called again with the same hosts, it goes on with a maintenance that is under way. */
  maintain(options: MaintainOptions): Promise<MaintainResult> {
    return this.#operator.run('maintain', options);
  }

  /** Goes on after a halt, or says that the work on the host is done. */
  retryMaintenance(options: ClusterOptions & FollowOptions = {}): Promise<MaintenanceProgress> {
    return this.#operator.run('retryMaintenance', options);
  }

  /** The host whose turn it is gets its machines back. */
  cancelMaintenance(options: ClusterOptions & FollowOptions = {}): Promise<MaintenanceProgress> {
    return this.#operator.run('cancelMaintenance', options);
  }

  rebalance(options: RebalanceOptions = {}): Promise<RebalanceResult> {
    return this.#operator.run('rebalance', options);
  }

  /** An administrator's kubeconfig for a KubernetesCluster, as YAML. */
  kubeconfig(options: KubeconfigOptions): Promise<string> {
    return this.#operator.run('kubeconfig', options);
  }

  backup(options: BackupOptions): Promise<StoredBackup> {
    return this.#operator.run('backup', options);
  }

  restore(options: RestoreOptions): Promise<Progress[]> {
    return this.#operator.run('restore', options);
  }

  /** The manifest of a VM that exists. It writes nothing. */
  import(options: ImportOptions): Promise<Imported> {
    return this.#operator.run('import', options);
  }

  delete(options: DeleteVolumesOptions): Promise<DeletedVolume[]>;
  delete(options: DeleteOptions): Promise<Progress[]>;
  delete(options: DeleteOptions | DeleteVolumesOptions): Promise<Progress[] | DeletedVolume[]> {
    // A program in plain JavaScript can pass anything, and `delete` says what is wrong with it.
    const isOfVolumes = Array.isArray(options?.names) && namesVolumes(options.names);
    if (isOfVolumes) return this.#operator.run('deleteVolumes', options as DeleteVolumesOptions);
    return this.#operator.run('delete', options as DeleteOptions);
  }

  /** Lets the process end, and the embedded service leave once it is idle. */
  close(): Promise<void> {
    return this.#operator.close();
  }
}
