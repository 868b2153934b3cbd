// Whoever reaches Temporal chooses every input of an activity. So an input only asks for a Secret or a file, and what
// was applied decides whether it may be used in that way.
import type { Connection, SecretData, SecretKeyRef } from './connection.ts';
import type { UrlImage } from './image.ts';
import type { Bootstrap } from './machine/spec.ts';
import { ReasonError } from './reasons.ts';

/** Where requests go, whoever sends them. */
export type Destination = Pick<Connection, 'endpoints' | 'tls'>;

export const destinationOf = ({ endpoints, tls }: Connection): Destination => ({ endpoints, tls });

/** What a source's applied objects allow. */
export interface Grants {
  /** The applied connection that `asked` is, or has been replaced by. `token` is what its Secret holds now. */
  connectionFor(asked: Connection, token: SecretData): Promise<Connection | undefined>;
  /** `to` is the cluster that gets the seed, if one is being written. */
  allowsInSeed(ref: Bootstrap, data: SecretData, to?: Destination): Promise<boolean>;
  allowsAsKubeconfig(ref: SecretKeyRef): Promise<boolean>;
  allowsImageFile(image: UrlImage): boolean;
  /** Only a store that people name by hand has this. */
  kubeconfigsIn?(namespace: string): string[];
}

export interface CredentialSource {
  /** A Secret's data, with the connection to send it over. Undefined if the Secret does not exist. */
  credentials(asked: Connection): Promise<{ connection: Connection; data: SecretData } | undefined>;
}

/** An activity's only way to Secrets and files. Each method fails with `NotApplied` for a use that was not applied. */
export interface AppliedSecrets extends CredentialSource {
  /** Undefined if the Secret does not exist. */
  forSeed(ref: Bootstrap, to?: Destination): Promise<SecretData | undefined>;
  /** Undefined if the Secret does not exist. */
  asKubeconfig(ref: SecretKeyRef): Promise<SecretData | undefined>;
  /** The names of the Secrets that look meant as kubeconfigs. */
  kubeconfigsIn(namespace: string): string[];
  requireImageFile(image: UrlImage): void;
}

/** What the objects of one controller name in a management cluster. */
export interface AppliedObjects {
  /** With no namespace, those of all. */
  connections(namespace: string | undefined): Promise<Connection[]>;
  seedData(namespace: string): Promise<Bootstrap[]>;
}

export const connectionNotApplied = ({ credentials: { namespace, name }, endpoints }: Connection): ReasonError =>
  notApplied(
    `Secret ${namespace}/${name} was not applied with ${endpoints.join(', ')} and these TLS settings, so it is not sent there`,
    'Apply the ProxmoxCluster, or the Gardener Worker, again.',
  );

export const notApplied = (what: string, cure: string): ReasonError =>
  new ReasonError(
    'NotApplied',
    `${what}. ${cure} If you did not ask for this, someone started or signalled the workflow by hand.`,
  );
