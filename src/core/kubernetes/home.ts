// What the home keeps of a KubernetesCluster, for the worker and the commands alike.
import type { SecretData } from '../connection.ts';
import type { MachineSpec, VmSpec } from '../machine/spec.ts';
import type { Door } from './autoscaler.ts';
import type { Backup } from './backups.ts';
import type { ClusterName } from './node.ts';
import { networkSchema, type ClusterNetwork, type Settings } from './spec.ts';

/** Each method fails with a `ReasonError` if what it needs is not there. */
export interface ClusterHome {
  keysOf(cluster: ClusterName): SecretData;
  settingsOf(cluster: ClusterName): Settings;
  /** The objects of its add-on files, in order. */
  addonsOf(cluster: ClusterName): object[];
  /** Only a VM whose image and additions were applied gets the keys, or a token. */
  requireApplied(vm: VmSpec): void;

  /** Undefined unless `slipway server` serves this home. */
  door(): Door | undefined;

  /** It has keys, and a backup that was made with them. */
  hasRun(cluster: ClusterName): boolean;
  /** Stores what `apply` would, for a cluster that has never run. */
  establish(
    cluster: ClusterName,
    what: { keys: SecretData; settings: SecretData; templates: MachineSpec[] },
  ): Promise<void>;
  /** Those that were made with its present keys, newest first. */
  backupsOf(cluster: ClusterName): Backup[];

  saveBackup(
    cluster: ClusterName,
    snapshot: AsyncIterable<Uint8Array>,
    about: BackupOrder & Pick<Backup, 'lastServer'>,
  ): Promise<Backup>;
  /** Checked, and in gzip. */
  readSnapshot(cluster: ClusterName, backup: string): Promise<Uint8Array>;
}

export interface BackupOrder extends Pick<Backup, 'cause' | 'version'> {
  /** How many of this cause stay. */
  keep: number;
}

/** A cluster's keys, by their names in the home and their paths below kubeadm's `pki`. */
export const PKI = {
  'ca.crt': 'ca.crt',
  'ca.key': 'ca.key',
  'front-proxy-ca.crt': 'front-proxy-ca.crt',
  'front-proxy-ca.key': 'front-proxy-ca.key',
  'etcd-ca.crt': 'etcd/ca.crt',
  'etcd-ca.key': 'etcd/ca.key',
  'sa.pub': 'sa.pub',
  'sa.key': 'sa.key',
};

/** Beside those: Slipway's own credentials, and the network that the cluster was founded with. */
export const KEY_NAMES = [...Object.keys(PKI), 'kubeconfig', 'client.crt', 'etcd-client.crt', 'client.key', 'network'];

export const textIn = (keys: SecretData, name: string): string => new TextDecoder().decode(keys[name]);

export const networkIn = (keys: SecretData): ClusterNetwork => networkSchema.parse(JSON.parse(textIn(keys, 'network')));
