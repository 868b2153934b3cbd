// The command line's operations, for programs. docs/library.md shows how to use them.
import type { z } from 'zod';
import type { ProvisionRequest } from './core/machine/provision.ts';
import type { proxmoxMachineSpecSchema } from './manifests/cluster-api/schemas/machine.ts';
import type { Difference } from './operations/apply/diff.ts';
import type { Plan, PlanOptions } from './operations/apply/dry-run.ts';
import { apply, type ApplyOptions } from './operations/apply/index.ts';
import { checkArguments } from './operations/arguments.ts';
import { getClusters, type Cluster, type ClusterOptions } from './operations/clusters/get.ts';
import { remove, type DeleteOptions } from './operations/delete.ts';
import type { Doomed } from './operations/doomed.ts';
import type { Progress } from './operations/follow.ts';
import { describe, get, type Description, type GetOptions } from './operations/get.ts';
import type { HostOptions } from './operations/hosts/cordon.ts';
import type { DrainOptions, DrainResult } from './operations/hosts/drain.ts';
import type { Host } from './operations/hosts/get.ts';
import type { RebalanceOptions, RebalanceResult } from './operations/hosts/rebalance.ts';
import type { FollowOptions, MaintenanceProgress } from './operations/maintenance/follow.ts';
import type { MaintainOptions, MaintainResult } from './operations/maintenance/index.ts';
import type { MaintenancePlan } from './operations/maintenance/plan.ts';
import type { Imported, ImportOptions } from './operations/import.ts';
import { kindNamed, type ItemOf, type KindName } from './operations/kinds/index.ts';
import type { BackupOptions, KubeconfigOptions, RestoreOptions, StoredBackup } from './operations/kubernetes/index.ts';
import { cancelReplace, setPaused, type PauseOptions } from './operations/pause.ts';
import { power, type StartOptions, type StopOptions } from './operations/power.ts';
import type { ReplaceOptions } from './operations/replace.ts';
import { retry, type RetryOptions } from './operations/retry.ts';
import { scale, type ScaleOptions } from './operations/scale.ts';
import { Session, type SessionOptions } from './operations/session.ts';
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

/**
 * It connects at the first call, to the same service as the command line would. Bad input is an `InputError`, and
 * nothing was done. A machine that fails is a result, not an exception.
 */
export class Slipway {
  readonly #session: Session;

  constructor(options?: SessionOptions) {
    this.#session = new Session(options);
  }

  async apply(options: ApplyOptions): Promise<Progress[]> {
    checkArguments('apply', options);
    return apply(this.#session, options);
  }

  /** What `apply` would do. It writes nothing. */
  async plan(options: PlanOptions): Promise<Plan> {
    checkArguments('plan', options);
    return (await import('./operations/apply/dry-run.ts')).plan(this.#session, options);
  }

  /** The objects that differ from the files, or whose VMs have drifted. It writes nothing. */
  async diff(options: Pick<ApplyOptions, 'files' | 'namespace' | 'onNote'>): Promise<Difference[]> {
    checkArguments('diff', options);
    return (await import('./operations/apply/diff.ts')).diff(this.#session, options);
  }

  get(kind: 'hosts', options?: GetOptions): Promise<Host[]>;
  get(kind: 'volumes', options?: GetOptions): Promise<Volume[]>;
  get(kind: 'backups', options?: GetOptions): Promise<StoredBackup[]>;
  get(kind: 'clusters', options?: GetOptions): Promise<Cluster[]>;
  get<Name extends KindName>(kind: Name, options?: GetOptions): Promise<ItemOf<Name>[]>;
  async get(kind: string, options: GetOptions = {}): Promise<object[]> {
    checkArguments('get', { ...options, kind });
    if (kind === 'backups')
      return (await import('./operations/kubernetes/index.ts')).getBackups(this.#session, options);
    if (kind === 'volumes') return (await import('./operations/volumes/get.ts')).getVolumes(this.#session, options);
    if (kind === 'hosts') return (await import('./operations/hosts/get.ts')).getHosts(this.#session, options);
    return kind === 'clusters' ? getClusters(this.#session, options) : get(this.#session, kindNamed(kind), options);
  }

  async describe(name: string, options: { namespace?: string } = {}): Promise<Description> {
    checkArguments('describe', { ...options, name });
    return describe(this.#session, name, options.namespace);
  }

  async retry(options: RetryOptions): Promise<Progress[]> {
    checkArguments('retry', options);
    return retry(this.#session, options);
  }

  async scale(options: ScaleOptions): Promise<Progress[]> {
    checkArguments('scale', options);
    return scale(this.#session, options);
  }

  async stop(options: StopOptions): Promise<Progress[]> {
    checkArguments('stop', options);
    return power(this.#session, 'stop', options);
  }

  async start(options: StartOptions): Promise<Progress[]> {
    checkArguments('start', options);
    return power(this.#session, 'start', options);
  }

  async restart(options: StopOptions): Promise<Progress[]> {
    checkArguments('restart', options);
    return power(this.#session, 'restart', options);
  }

  async replace(options: ReplaceOptions): Promise<Progress[]> {
    checkArguments('replace', options);
    return (await import('./operations/replace.ts')).replace(this.#session, options);
  }

  /** Calls off the replacements that still wait. */
  async cancelReplace(options: PauseOptions): Promise<Progress[]> {
    checkArguments('cancelReplace', options);
    return cancelReplace(this.#session, options);
  }

  /** Holds pools' rollouts and healing. */
  async pause(options: PauseOptions): Promise<Progress[]> {
    checkArguments('pause', options);
    return setPaused(this.#session, true, options);
  }

  async resume(options: PauseOptions): Promise<Progress[]> {
    checkArguments('resume', options);
    return setPaused(this.#session, false, options);
  }

  /** False if the host was cordoned already. */
  async cordon(options: HostOptions): Promise<boolean> {
    checkArguments('cordon', options);
    return (await import('./operations/hosts/cordon.ts')).setCordon(this.#session, true, options);
  }

  /** False if the host was not cordoned. */
  async uncordon(options: HostOptions): Promise<boolean> {
    checkArguments('uncordon', options);
    return (await import('./operations/hosts/cordon.ts')).setCordon(this.#session, false, options);
  }

  async drain(options: DrainOptions): Promise<DrainResult> {
    checkArguments('drain', options);
    return (await import('./operations/hosts/drain.ts')).drain(this.#session, options);
  }

  /** Takes the hosts in turn. Called again with the same hosts, it goes on with a maintenance that is under way. */
  async maintain(options: MaintainOptions): Promise<MaintainResult> {
    checkArguments('maintain', options);
    return (await import('./operations/maintenance/index.ts')).maintain(this.#session, options);
  }

  /** Goes on after a halt, or says that the work on the host is done. */
  async retryMaintenance(options: ClusterOptions & FollowOptions = {}): Promise<MaintenanceProgress> {
    checkArguments('retryMaintenance', options);
    return (await import('./operations/maintenance/index.ts')).retryMaintenance(this.#session, options);
  }

  /** The host whose turn it is gets its machines back. */
  async cancelMaintenance(options: ClusterOptions & FollowOptions = {}): Promise<MaintenanceProgress> {
    checkArguments('cancelMaintenance', options);
    return (await import('./operations/maintenance/index.ts')).cancelMaintenance(this.#session, options);
  }

  async rebalance(options: RebalanceOptions = {}): Promise<RebalanceResult> {
    checkArguments('rebalance', options);
    return (await import('./operations/hosts/rebalance.ts')).rebalance(this.#session, options);
  }

  /** An administrator's kubeconfig for a KubernetesCluster, as YAML. */
  async kubeconfig(options: KubeconfigOptions): Promise<string> {
    checkArguments('kubeconfig', options);
    return (await import('./operations/kubernetes/index.ts')).kubeconfig(this.#session, options);
  }

  async backup(options: BackupOptions): Promise<StoredBackup> {
    checkArguments('backup', options);
    return (await import('./operations/kubernetes/index.ts')).backup(this.#session, options);
  }

  async restore(options: RestoreOptions): Promise<Progress[]> {
    checkArguments('restore', options);
    return (await import('./operations/kubernetes/index.ts')).restore(this.#session, options);
  }

  /** The manifest of a VM that exists. It writes nothing. */
  async import(options: ImportOptions): Promise<Imported> {
    checkArguments('import', options);
    return (await import('./operations/import.ts')).importVm(this.#session, options);
  }

  delete(options: DeleteVolumesOptions): Promise<DeletedVolume[]>;
  delete(options: DeleteOptions): Promise<Progress[]>;
  async delete(options: DeleteOptions | DeleteVolumesOptions): Promise<Progress[] | DeletedVolume[]> {
    checkArguments('delete', options);
    if (!namesVolumes(options.names)) return remove(this.#session, options as DeleteOptions);
    const { deleteVolumes } = await import('./operations/volumes/delete.ts');
    return deleteVolumes(this.#session, options as DeleteVolumesOptions);
  }

  /** Lets the process end, and the embedded service leave once it is idle. */
  close(): Promise<void> {
    return this.#session.close();
  }
}
