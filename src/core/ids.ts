import { z } from 'zod';
import { text } from './schema.ts';

/** Where manifests come from: `file`, or the name of a management cluster. Each source has its own secrets. */
export const FILE_SOURCE = 'file';

/** It stands in workflow ids, and in queries. */
export const nameSchema = text.regex(/^[^/'"\\\s]+$/, 'must be a name, with no slash, quote or space');

export const objectRefSchema = z.strictObject({ source: nameSchema, namespace: nameSchema, name: nameSchema });
export type ObjectRef = z.infer<typeof objectRefSchema>;

export type EntityKind =
  | 'machine'
  | 'pool'
  | 'kubernetes'
  | 'worker'
  | 'osimage'
  | 'proxmoxmachine'
  | 'proxmoxcluster'
  | 'proxmoxmachinetemplate';

/** One queue per source, so that work reaches only workers that can read the source's secrets. */
export const taskQueueOf = (source: string): string => `slipway-${source}`;

export const workflowIdOf = (kind: EntityKind, { source, namespace, name }: ObjectRef): string =>
  `${kind}/${source}/${namespace}/${name}`;

/** Provisioning and deletion share one id, so Temporal never runs both for a machine, even after a termination. */
export const attemptIdOf = ({ source, namespace, name }: ObjectRef): string => `attempt/${source}/${namespace}/${name}`;

export const failureIdOf = ({ source, namespace, name }: ObjectRef): string => `failed/${source}/${namespace}/${name}`;

export const sweepIdOf = (
  { source, namespace, name }: ObjectRef,
  { placement, notAfter }: { placement: { vmid: number }; notAfter?: number },
): string => `sweep/${source}/${namespace}/${name}/${placement.vmid}-${notAfter}`;

export function parseWorkflowId(workflowId: string): (ObjectRef & { kind: string }) | undefined {
  const [kind, source, namespace, name, ...rest] = workflowId.split('/');
  return kind && source && namespace && name && rest.length === 0 ? { kind, source, namespace, name } : undefined;
}

const PROVIDER_PREFIX = 'proxmox://';

export const providerIdOf = (uuid: string): string => `${PROVIDER_PREFIX}${uuid}`;

export const uuidOfProviderId = (providerID: string): string => providerID.slice(PROVIDER_PREFIX.length).toLowerCase();

/** The first 32 digits of a hash in hex, as a UUID. */
export const uuidFromHash = (hash: string): string =>
  hash.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');

export type Life = 'running' | 'completed' | 'abandoned';

/** From a workflow's execution status. A deletion ends as `completed`; after any other end, no clean-up has run. */
export function lifeOf(status: string): Life {
  if (['RUNNING', 'CONTINUED_AS_NEW', 'PAUSED'].includes(status)) return 'running';
  return status === 'COMPLETED' ? 'completed' : 'abandoned';
}

/** Of a Proxmox volume id, such as `local:iso/seed.iso`. */
export const storageOf = (volid: string): string => volid.slice(0, volid.indexOf(':'));
