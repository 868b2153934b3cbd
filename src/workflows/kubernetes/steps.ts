// The steps of a KubernetesCluster's round. Each returns what the cluster still lacks, if anything.
import { digestOf } from '../../core/digest.ts';
import { beginFounding, learnFromPools } from '../../core/kubernetes/pools.ts';
import { outageOf } from '../../core/kubernetes/sight.ts';
import { isAutoscaled, poolsOf } from '../../core/kubernetes/spec.ts';
import { pausedMessage } from '../../core/kubernetes/status.ts';
import { skewOf } from '../../core/kubernetes/versions.ts';
import { ordinalOf } from '../../core/pool/names.ts';
import { underWay, type Shortfall } from '../../core/pool/owner.ts';
import { POOL_SIGNALS } from '../../core/pool/spec.ts';
import { someOf } from '../../core/words.ts';
import { tendPools } from '../pool/owner.ts';
import { backUp } from './backups.ts';
import { step, type KubernetesState } from './state.ts';
import { removeOldTemplates } from './templates.ts';

function findVms({ record: { ref, spec, lastNumbers } }: KubernetesState): Promise<string[]> {
  const pools = new Set([...poolsOf(spec).map(({ name }) => name), ...Object.keys(lastNumbers)]);
  return step('Look for its VMs').findClusterVms(ref, spec.servers.spec.template.cluster, [...pools]);
}

/** A new workflow may be that of an old cluster. Only one that has left no VM and no backup is founded. */
export async function findLife(cluster: KubernetesState): Promise<void> {
  const { record } = cluster;
  const [vms, hasBackups] = await Promise.all([findVms(cluster), step('Look for its backups').hasBackups(record.ref)]);
  await cluster.entity.endIfReset();
  if (vms.some((name) => ordinalOf(record.spec.servers.name, name))) record.life = { is: 'founded' };
  else if (vms.length > 0 || hasBackups) record.life = { is: 'lost' };
  else beginFounding(record);
  cluster.showFounder();
}

/** Once kubeadm has finished on a server of this life, no other is ever the founder. */
export async function look(cluster: KubernetesState): Promise<Shortfall | undefined> {
  const { record } = cluster;
  const sight = (cluster.sight = await step('Look at the cluster').lookAtCluster(
    record.ref,
    isAutoscaled(record.spec),
  ));
  await cluster.entity.endIfReset();
  cluster.silentSince = sight.answers ? undefined : (cluster.silentSince ?? Date.now());
  if (!sight.answers) return outageOf(record, sight, Date.now() - (cluster.silentSince ?? 0));

  const { life, spec, firstNumbers } = record;
  const isOfThisLife = (name: string): boolean =>
    (ordinalOf(spec.servers.name, name) ?? 0) >= (firstNumbers[spec.servers.name] ?? 1);
  if (life?.is !== 'founded' && sight.servers.some(isOfThisLife))
    record.life = { is: 'founded', restored: life?.is === 'founding' && !!life.backup };
  if (record.life?.is === 'founded') record.running = sight.running;
  cluster.showFounder();
  return undefined;
}

/** What must come before the pools hear of the spec: the check of the skew, the templates, and for an upgrade a backup. */
export async function clearVersion(
  cluster: KubernetesState,
  bake: () => Shortfall | undefined,
): Promise<Shortfall | undefined> {
  const { record, sight } = cluster;
  const { version } = record.spec;
  // A cluster that is being taken over needs its pools first, which destroy nothing while they cannot see it.
  if (record.cleared === version || (!record.cleared && !sight?.answers)) return bake();
  if (!sight?.answers) return underWay('WaitingForApi', 'The upgrade begins once the API answers.');
  if (cluster.hasOldServers) {
    const skew = skewOf(version, sight.running);
    if (skew) return { reason: 'VersionSkew', message: skew, stuck: true };
    if (record.paused) return { reason: 'Paused', message: pausedMessage(record), stuck: true };
    record.undertaking ??= 'Upgrading';
    const baking = bake();
    if (baking) return baking;
    await backUp(cluster, 'upgrade');
  }
  record.cleared = version;
  return bake();
}

/** kubeadm's own follow once no server is older. */
export async function applyAddons(cluster: KubernetesState): Promise<undefined> {
  const { record, sight } = cluster;
  const version = cluster.hasOldServers ? undefined : record.spec.version;
  const digest = digestOf([version, record.spec.addons]);
  if (!sight?.answers || record.addons === digest) return;
  await step('Apply the add-ons').applyAddons(record.ref, version);
  record.addons = digest;
  // Whether DNS works was read before.
  sight.hasDns = false;
}

/** It has the version of the oldest server, and is given the server's address and certificate again when they change. */
export async function keepAutoscaler({ record, sight }: KubernetesState): Promise<undefined> {
  if (!sight?.answers) return;
  const { ref, spec } = record;
  const { version, scaleDownAfterSeconds } = spec;
  const wanted = sight.autoscaler && { version: sight.running.servers[0] ?? version, scaleDownAfterSeconds };
  const digest = digestOf(wanted ? [wanted, sight.autoscaler?.check, spec.servers.spec.nodes?.taints] : []);
  if (record.autoscaler === digest) return;
  await step(wanted ? 'Install the autoscaler' : 'Remove any autoscaler').keepAutoscaler(ref, wanted);
  record.autoscaler = digest;
}

/** Only at the end of a creation, an upgrade or a restore. Later, what runs in the cluster is its users' to watch. */
export const waitForDns = ({ record, sight }: KubernetesState): Shortfall | undefined =>
  record.undertaking && sight?.answers && !sight.hasDns
    ? underWay('WaitingForDns', 'CoreDNS is not available yet. If that lasts, look at its pods in kube-system.')
    : undefined;

/** Each pool is told once, so that one which a person pauses or resumes by itself stays so. */
export async function passPauseOn({ record, pools }: KubernetesState): Promise<void> {
  const isPaused = !!record.paused;
  for (const [name, pool] of Object.entries(record.pools))
    if (!!pool.isPaused !== isPaused && (await pools.tell(name, POOL_SIGNALS.pause, isPaused)))
      pool.isPaused = isPaused;
}

export async function dismantle(cluster: KubernetesState): Promise<Shortfall | undefined> {
  const { record } = cluster;
  learnFromPools(record);
  record.life = { is: 'lost' };
  const shortfall = await tendPools(cluster, []);
  if (shortfall || record.deletion?.forget) return shortfall;
  if (cluster.bake && !cluster.bake.failedAt)
    return underWay('Baking', `It ends once its template can be removed. ${cluster.bake.shortfall.message}`);
  const vms = await findVms(cluster);
  // VMs that it never took over may be those of another home, which then needs the templates too.
  if (vms.length > 0) {
    const warning = `Its keys and templates stay, since Proxmox still has ${someOf(vms, 3)}, which it had not taken over.`;
    cluster.end = { isDestroyed: false, warnings: [warning] };
    return undefined;
  }
  await removeOldTemplates(cluster);
  const warnings = record.templates.length > 0 ? ['A template could not be removed. `slipway orphans` lists it.'] : [];
  cluster.end = { isDestroyed: true, warnings };
  return undefined;
}
