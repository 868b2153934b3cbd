import { withLeases } from '../../core/addresses/on-vm.ts';
import type { SecretData } from '../../core/connection.ts';
import type { AppliedSecrets, Destination } from '../../core/grants.ts';
import type { DesiredVm } from '../../core/machine/attempt.ts';
import type { Claim } from '../../core/machine/claim.ts';
import type { Bootstrap, VmSpec } from '../../core/machine/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import { buildSeed } from '../../core/seed/seed.ts';
import { requireUsable, warningsOn } from '../../core/seed/usable.ts';
import { checkOf, type Payloads } from '../../core/seed/use.ts';
import { fillGardenerPlaceholders, needsBootstrapToken, payloadOf } from '../../core/seed/user-data.ts';
import { ensureBootstrapToken } from '../../kubernetes/bootstrap-token.ts';
import { ignoring } from '../../proxmox/client/errors.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import { seedFileName } from '../../proxmox/marks.ts';
import { nicsOf, tagOf } from '../../proxmox/vm/desired-config.ts';
import { requireCluster } from '../../proxmox/vm/locate.ts';
import type { ActivityDependencies } from '../dependencies.ts';
import { kubeadmPayload } from '../kubernetes/seed.ts';

const NO_TOKEN =
  "<<BOOTSTRAP_TOKEN>> is left in the user data, because the cluster's kubeconfig Secret does not exist. The Node cannot join with it.";

const NO_COPY = 'No copy of the seed is kept, so the VM may be unable to migrate once its Secrets change.';

/** Throws until the Secrets are there. `to` is the cluster that will get them. */
export async function readPayloads(
  secrets: AppliedSecrets,
  { bootstrap, cloudInit }: VmSpec,
  to?: Destination,
): Promise<Payloads> {
  const payload = bootstrap && (await readKey(secrets, bootstrap, to));
  const additions = cloudInit && (await readKey(secrets, cloudInit, to));
  return {
    bootstrap: payload && payloadOf(payload.value, payload.all),
    cloudInit: textOf(additions?.value),
  };
}

/** Undefined while the Secrets are not there. */
export const readPayloadsIfThere = (
  secrets: AppliedSecrets,
  vm: VmSpec,
  to?: Destination,
): Promise<Payloads | undefined> =>
  readPayloads(secrets, vm, to).catch(ignoring('WaitingForBootstrapData', 'NotApplied'));

/** The check of what a seed would hold now. Undefined while its Secrets are not there. */
export async function checkSeedData(secrets: AppliedSecrets, vm: VmSpec): Promise<string | undefined> {
  const payloads = await readPayloadsIfThere(secrets, vm);
  return payloads && checkOf(payloads);
}

async function readKey(
  secrets: AppliedSecrets,
  ref: Bootstrap,
  to?: Destination,
): Promise<{ value: Uint8Array; all: SecretData }> {
  const all = await secrets.forSeed(ref, to);
  const value = all?.[ref.key];
  if (all && value) return { value, all };
  const lack = all ? `has no key "${ref.key}"` : 'does not exist';
  const message = `${ref.kind ?? 'Secret'} ${ref.namespace}/${ref.name}, with the data to boot with, ${lack} yet.`;
  throw new ReasonError('WaitingForBootstrapData', message);
}

const textOf = (bytes: Uint8Array | undefined): string | undefined => bytes && Buffer.from(bytes).toString();

/** Safe to repeat: the name is the machine's own, and an upload replaces what is there. */
export async function writeSeed(
  api: ProxmoxApi,
  dependencies: ActivityDependencies,
  claim: Claim,
  desired: DesiredVm,
  notAfter: number,
): Promise<string[]> {
  await requireCluster(api, claim);
  const payloads = await readPayloads(dependencies.secrets, desired.vm, api.transport.destination);
  const { bytes, warnings } = await makeSeed(dependencies, claim, desired, payloads);
  const file = { name: seedFileName(tagOf(desired), claim.uuid), bytes };
  const { host, isoStorage: storage, isoShared: shared = false } = claim.placement;
  return [...warnings, ...(await api.until(notAfter).uploadIso({ host, storage, shared }, file))];
}

/** It keeps a copy before any upload, since one of unknown outcome may have landed. */
export async function makeSeed(
  dependencies: ActivityDependencies,
  claim: Claim,
  desired: DesiredVm,
  { cloudInit, ...stored }: Payloads,
): Promise<{ bytes: Uint8Array; warnings: string[] }> {
  const { secrets, seeds } = dependencies;
  const { uuid } = claim;
  const { vm, ref, leases, member, kubernetesVersion } = desired;
  const ofNode = vm.kubeadm && (await kubeadmPayload(dependencies, vm.kubeadm, desired, uuid));
  const bootstrap = ofNode ?? stored.bootstrap;
  // A VM that has run gets the seed that it had, whatever it made of it.
  if (!claim.macs && !claim.adopted) requireUsable(vm, { bootstrap, cloudInit });
  const warnings: string[] = [];
  if (bootstrap && vm.bootstrap?.placeholders) {
    const { kubeconfig } = vm.bootstrap.placeholders;
    const wanted = needsBootstrapToken(bootstrap.data);
    const bootstrapToken = wanted && kubeconfig ? await ensureBootstrapToken(secrets, kubeconfig, uuid) : undefined;
    if (wanted && !bootstrapToken) warnings.push(NO_TOKEN);
    bootstrap.data = fillGardenerPlaceholders(bootstrap.data, { machineName: ref.name, bootstrapToken });
  }
  const network = { ...vm.network, nics: nicsOf(withLeases(vm, leases), uuid) };
  if (bootstrap) warnings.push(...warningsOn(bootstrap, network));
  const bytes = buildSeed({
    ...network,
    uuid,
    name: ref.name,
    member,
    kubernetesVersion,
    bootstrap,
    cloudInit,
    bringsAgent: !!ofNode,
    files: ofNode?.files,
  });
  // A worker may have its home read-only, and builds VMs all the same.
  await seeds?.keep(claim, bytes).catch((error: Error) => warnings.push(`${NO_COPY} ${error.message}`));
  return { bytes, warnings };
}
