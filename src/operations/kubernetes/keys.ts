// A cluster's keys are made by the first `apply`, before any VM, and never for a cluster that exists.
import { networkIn } from '../../core/kubernetes/home.ts';
import { keysOf } from '../../core/kubernetes/node.ts';
import { isAutoscaled, poolsOf, type KubernetesSpec } from '../../core/kubernetes/spec.ts';
import { differences } from '../../core/machine/field-changes.ts';
import { explained } from '../../core/reasons.ts';
import { someOf } from '../../core/words.ts';
import type { Manifests } from '../../integrations/manifests.ts';
import type { Entry } from '../../manifests/index.ts';
import type { Problem } from '../../manifests/problems.ts';
import { findClusterVms } from '../../proxmox/vm/find.ts';
import { findAddressClash } from '../../temporal/kubernetes.ts';
import { restoreKeys } from '../../worker/home/kubernetes.ts';
import type { ObjectPlan } from '../apply/plan.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { whyNoServer } from './server.ts';

/** With `offline`, there is no Temporal to ask. */
export async function checkKeys(
  session: Session,
  manifests: Manifests,
  objects: ObjectPlan[],
  offline = false,
): Promise<Problem[]> {
  const checks = manifests.kubernetes.map(async (entry): Promise<Problem[]> => {
    const { ref, spec, location } = entry;
    const unreachable = isAutoscaled(spec) && (await whyNoServer(session.home, spec.network.api));
    if (unreachable) return [{ ...location, field: 'spec.pools', message: unreachable }];
    const exists = !!objects.find((object) => object.entry === entry)?.existing;
    const clash = !offline && (await findAddressClash(await session.temporal(), ref, spec));
    if (clash) return [{ ...location, ...clash }];
    const keys = session.secrets.readSync(keysOf(ref));
    if (keys)
      return differences(networkIn(keys), spec.network, 'spec.network').map(({ field, old }) => ({
        ...{ ...location, field },
        message: `cannot change from ${String(old)}, which the cluster was founded with. Put it back, or delete kubernetes/${ref.name} first.`,
      }));
    const message = exists ? lacksKeys(entry, 'exists') : await whyNoNewKeys(session, manifests, entry);
    return message ? [{ ...location, field: '', message }] : [];
  });
  return (await Promise.all(checks)).flat();
}

const lacksKeys = ({ ref }: Entry<KubernetesSpec>, evidence: string): string =>
  `kubernetes/${ref.name} ${evidence}, and this home lacks its keys. New ones would not open it. ${restoreKeys(ref)}`;

function whyNoNewKeys(
  session: Session,
  { secrets }: Manifests,
  entry: Entry<KubernetesSpec>,
): Promise<string | undefined> {
  const { ref, spec } = entry;
  const { connection, name } = spec.servers.spec.template.cluster;
  return withProxmox(session, secrets, async (clients) => {
    const vms = await findClusterVms(
      await clients.connect(connection),
      ref,
      name,
      poolsOf(spec).map((pool) => pool.name),
    );
    return vms.length > 0 ? lacksKeys(entry, `has VMs (${someOf(vms, 3)})`) : undefined;
  }).catch(
    (error: unknown) =>
      `Proxmox cannot say whether kubernetes/${ref.name} exists, so no keys are made. ${explained(error).message}`,
  );
}

/** Call it once `checkKeys` has found nothing. Of two commands that run at once, one's keys are used by both. */
export async function makeMissingKeys(session: Session, { kubernetes }: Manifests): Promise<void> {
  for (const { ref, spec } of kubernetes.filter((entry) => !session.secrets.readSync(keysOf(entry.ref)))) {
    const { newKeys } = await import('../../kubernetes/kubeadm/keys.ts');
    await session.secrets.create(keysOf(ref), await newKeys(ref.name, spec.network));
  }
}
