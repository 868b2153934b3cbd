// What an owner of pools knows of them. A Gardener Worker is one, and so is a KubernetesCluster.
import type { EntityRecord } from '../entity.ts';
import type { Link } from '../link.ts';
import type { DeleteRequest } from '../signals.ts';
import type { PoolStatus } from './record.ts';
import type { Consent, PoolSpec } from './spec.ts';

export interface PoolOwnerRecord extends EntityRecord {
  pools: Record<string, OwnedPool>;
  /** Requests that are yet to be passed on to each pool. */
  forPools: PoolRequest[];
  adopt?: boolean;
  consent?: Consent;
  deletion?: { forget: boolean; unprotect?: boolean; disrupt?: boolean };
}

/** `secrets` goes with an `apply`, and says that a Secret has changed. */
export type PoolRequest = 'apply' | 'secrets' | 'retry' | 'delete';

export interface OwnedPool {
  /** What it was last given. */
  spec?: PoolSpec;
  link: Link<PoolRequest>;
  status?: PoolStatus;
  /** It has sent its last report. */
  isEnding?: boolean;
  /** Its owner has paused it. */
  isPaused?: boolean;
  /** The deletion that it was last asked for. */
  deletion?: DeleteRequest;
}

/** With no `spec`, it is left as it is for now. */
export interface WantedPool {
  name: string;
  spec?: PoolSpec;
}

/** What is still lacking. It is `stuck` if waiting will not end that. */
export interface Shortfall {
  reason: string;
  message: string;
  stuck: boolean;
}

export const underWay = (reason: string, message: string): Shortfall => ({ reason, message, stuck: false });

/** For all its pools, in the next round. */
export function passOn(owner: PoolOwnerRecord, ...requests: PoolRequest[]): void {
  owner.forPools = [...new Set([...owner.forPools, ...requests])];
}
