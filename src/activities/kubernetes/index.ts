// The activities of a KubernetesCluster. Only the workers of applied files have them.
import type { Client } from '@temporalio/client';
import type { Connection } from '../../core/connection.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { checkOf, type WantedAutoscaler } from '../../core/kubernetes/autoscaler.ts';
import { whyNotRestorable, type Backup } from '../../core/kubernetes/backups.ts';
import { ownAddons } from '../../core/kubernetes/flannel.ts';
import { networkIn, type BackupOrder, type ClusterHome } from '../../core/kubernetes/home.ts';
import { COREDNS_ANNOTATION } from '../../core/kubernetes/node.ts';
import type { Template } from '../../core/kubernetes/record.ts';
import type { Sight } from '../../core/kubernetes/sight.ts';
import { serversPoolOf } from '../../core/kubernetes/spec.ts';
import { MACHINE_SIGNALS } from '../../core/machine/signals.ts';
import type { ClusterSpec } from '../../core/machine/spec.ts';
import { addressesOf, type MachineStatus } from '../../core/machine/status.ts';
import { ordinalOf } from '../../core/pool/names.ts';
import type { PoolSpec } from '../../core/pool/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { KubeClient } from '../../kubernetes/client.ts';
import { ignoringKube, isKubeError } from '../../kubernetes/errors.ts';
import { applyAll, deleteWithPods, followServers, hasDns } from '../../kubernetes/kubeadm/addons.ts';
import { autoscalerFault, installAutoscaler, removeAutoscaler } from '../../kubernetes/kubeadm/autoscaler.ts';
import { takeBackup } from '../../kubernetes/kubeadm/backup.ts';
import { runningVersions } from '../../kubernetes/kubeadm/join.ts';
import { Servers } from '../../kubernetes/kubeadm/servers.ts';
import { NODE, readNode, type Node } from '../../kubernetes/node.ts';
import type { Manifest } from '../../kubernetes/objects.ts';
import { isServerNode } from '../../kubernetes/servers.ts';
import { withKubeconfig } from '../../kubernetes/workload-cluster.ts';
import { placeMembers } from '../../proxmox/hosts/successors.ts';
import { removeTemplates } from '../../proxmox/images/baked.ts';
import { findClusterVms } from '../../proxmox/vm/find.ts';
import { listMembers, templatesInUse } from '../../temporal/kubernetes.ts';
import { readCordons } from '../../temporal/records.ts';
import { signalIfRunning } from '../../temporal/workflows.ts';
import type { ActivityDependencies } from '../dependencies.ts';
import { withReasons } from '../edge.ts';
import { awaitBake, prepareBake } from './bake.ts';

export type KubernetesActivities = ReturnType<typeof createKubernetesActivities>;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The type is derived from this table.
export function createKubernetesActivities(
  { temporal, clients, schedulerSettings }: ActivityDependencies,
  home: ClusterHome,
) {
  const inCluster = <T>(ref: ObjectRef, work: (kube: KubeClient, nodes: Node[]) => Promise<T>): Promise<T> =>
    withKubeconfig(home.keysOf(ref).kubeconfig, async (kube) => work(kube, (await kube.list(NODE)).map(readNode)));

  return withReasons({
    findClusterVms: async (ref: ObjectRef, { name, connection }: ClusterSpec, pools: string[]) =>
      findClusterVms(await clients.connect(connection), ref, name, pools),

    hasBackups: (ref: ObjectRef) => Promise.resolve(home.backupsOf(ref).length > 0),

    async lookAtCluster(ref: ObjectRef, isAutoscaled: boolean): Promise<Sight> {
      const keys = home.keysOf(ref);
      const [lastBackup] = home.backupsOf(ref).map(({ name, takenAt }) => ({ name, takenAt }));
      try {
        await new Servers(keys).probeApi(networkIn(keys).api);
        return await inCluster(ref, async (kube, nodes) => ({
          ...{ lastBackup, answers: true, running: runningVersions(nodes) },
          servers: nodes
            .filter(({ object }) => object.metadata.annotations?.[COREDNS_ANNOTATION])
            .map(({ name }) => name),
          hasDns: !nodes.some(({ conditions }) => conditions.Ready) || (await hasDns(kube, nodes)),
          autoscaler: isAutoscaled ? await lookAtAutoscaler(kube, home) : undefined,
        }));
      } catch (error) {
        if (!isKubeError(error)) throw error;
        const built = (await serversOf(temporal, ref)).filter((status) => status.built);
        const answering = (await new Servers(keys).probeEtcd(built.flatMap(addressesOf))).length;
        const running = built.filter(
          ({ phase, reason }) => phase === 'Running' || (phase === 'Unknown' && reason !== 'HostOffline'),
        ).length;
        return {
          lastBackup,
          answers: false,
          problem: error.message,
          servers: { built: built.length, running, answering },
        };
      }
    },

    keepAutoscaler: (ref: ObjectRef, wanted: WantedAutoscaler | undefined) =>
      inCluster(ref, (kube) => (wanted ? installAutoscaler(kube, home, ref, wanted) : removeAutoscaler(kube))).catch(
        waitForApi,
      ),

    applyAddons: (ref: ObjectRef, version: string | undefined) =>
      inCluster(ref, async (kube, nodes) => {
        if (version) await followServers(kube, version, nodes);
        await applyAll(kube, [...ownAddons(home.settingsOf(ref).network), ...home.addonsOf(ref)] as Manifest[]);
      }).catch(waitForApi),

    async backUp(ref: ObjectRef, order: BackupOrder): Promise<Backup> {
      const known = (await serversOf(temporal, ref)).flatMap(addressesOf);
      // A cluster that is being taken over has no machines yet.
      const ofNodes = (): Promise<string[] | undefined> =>
        inCluster(ref, (_, nodes) =>
          Promise.resolve(nodes.filter(isServerNode).flatMap(({ address }) => address ?? [])),
        ).catch(ignoringKube());
      return takeBackup(home, ref, known.length > 0 ? known : ((await ofNodes()) ?? []), order);
    },

    async checkBackup(ref: ObjectRef, name: string, version: string): Promise<Backup> {
      await home.readSnapshot(ref, name);
      const backup = home.backupsOf(ref).find((one) => one.name === name) as Backup;
      const why = whyNotRestorable(backup, version);
      if (why) throw new ReasonError('VersionSkew', why);
      return backup;
    },

    /** The snapshot has Nodes of servers that are gone, and lacks those that joined after it. A kubelet registers only as it starts. */
    reconcileNodes: (ref: ObjectRef, firstServer: number, workerPools: string[]) =>
      inCluster(ref, async (kube, nodes) => {
        const gone = nodes.filter(({ name }) => (ordinalOf(serversPoolOf(ref.name), name) ?? Infinity) < firstServer);
        for (const node of gone) await deleteWithPods(kube, node);
        const workers = (await Promise.all(workerPools.map((name) => listMembers(temporal, { ...ref, name })))).flat();
        for (const { ref: worker, status } of workers)
          if (status.phase === 'Running' && !status.operation && !nodes.some(({ name }) => name === worker.name))
            await signalIfRunning(temporal, workflowIdOf('machine', worker), MACHINE_SIGNALS.restart.name, {
              disrupt: true,
              force: true,
            });
        return runningVersions(nodes.filter((node) => !gone.includes(node)));
      }).catch(waitForApi),

    placeMembers: (ref: ObjectRef, pools: PoolSpec[]) =>
      placeMembers(clients, schedulerSettings, { ref, pools }, (site) => readCordons(temporal, site)),

    /** Returns those that could not go yet. One that another cluster has is left to that. */
    async removeTemplates(ref: ObjectRef, connection: Connection, templates: Template[]): Promise<Template[]> {
      const isUsed = await templatesInUse(temporal, ref);
      return removeTemplates(
        await clients.connect(connection),
        templates.filter((template) => !isUsed(template)),
      );
    },

    prepareBake: prepareBake.bind(null, clients),
    awaitBake: awaitBake.bind(null, clients, temporal),
  });
}

async function lookAtAutoscaler(kube: KubeClient, home: ClusterHome): Promise<{ check?: string; fault?: string }> {
  const door = home.door();
  return door ? { check: checkOf(door), fault: await autoscalerFault(kube, door) } : {};
}

async function serversOf(temporal: Client, ref: ObjectRef): Promise<MachineStatus[]> {
  const members = await listMembers(temporal, { ...ref, name: serversPoolOf(ref.name) });
  return members.map(({ status }) => status);
}

function waitForApi(error: unknown): never {
  if (!isKubeError(error)) throw error;
  throw new ReasonError('WaitingForApi', `The API does not answer (${error.message}).`);
}
