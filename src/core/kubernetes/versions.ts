// Kubernetes' rules on which versions may run beside each other.
import { VERSION } from './node.ts';

/** kubeadm can set how long certificates last from this version on. */
export const OLDEST_MINOR = 31;

const KUBELETS_MAY_LAG = 3;

/** The kubelets' versions, each once. */
export interface RunningVersions {
  servers: string[];
  workers: string[];
}

export const minorOf = (version: string): number => Number(VERSION.exec(version)?.[1]);

/** Why servers of this version may not join those that run. */
export function skewOf(wanted: string, { servers, workers }: RunningVersions): string | undefined {
  const minor = minorOf(wanted);
  const newer = [...servers, ...workers].find((version) => minorOf(version) > minor);
  if (newer)
    return `The cluster runs ${newer}, and Kubernetes cannot go back to ${wanted}. Give a version of v1.${minorOf(newer)} or later.`;
  const old = servers.find((version) => minorOf(version) < minor - 1);
  if (old)
    return `A server runs ${old}, and Kubernetes goes up one minor version at a time. Upgrade to v1.${minorOf(old) + 1} first.`;
  const lagging = workers.find((version) => minorOf(version) < minor - KUBELETS_MAY_LAG);
  return lagging && `A worker runs ${lagging}, which is too old for ${wanted}. Finish the last upgrade first.`;
}
