// A program in plain JavaScript can pass anything to the library.
import { z } from 'zod';
import { faultsIn } from '../core/schema.ts';
import { InputError } from './errors.ts';

const callback = z.custom((value) => typeof value === 'function', 'must be a function').optional();
const [flag, text] = [z.boolean().optional(), z.string().optional()];
const names = z.array(z.string(), 'must be a list of names, such as ["web-1"]');
const files = z.array(
  z.union([z.string(), z.object({ name: z.string(), text: z.string() })], 'must be a path, or {name, text}'),
  'must be a list of paths, such as ["machines.yaml"]',
);

/** Strict, since a mistyped `confirm`, `dryRun` or `forget` would destroy. */
const common = z.strictObject({
  ...{ namespace: text, allNamespaces: flag, adopt: flag, wait: text },
  timeoutMs: z.union([z.number(), z.literal(Infinity)]).optional(),
  signal: z.instanceof(AbortSignal).optional(),
  ...{ onNote: callback, onProgress: callback, onSecret: callback, onCluster: callback },
});

const manifests = { files, env: flag, set: text };

const consenting = common.extend({ unprotect: flag, confirm: callback });
const destroying = consenting.extend({ deleteLocalData: flag });
const applying = destroying.extend({ ...manifests, restart: flag, fixDrift: flag, prune: flag });
const shutdown = common.extend({ names, force: flag, disrupt: flag, graceMs: z.number().optional() });
const onCluster = common.extend({ cluster: text });
const onHost = onCluster.extend({ host: z.string() });

const listing = common.extend({ name: text, cluster: text, pool: text });
const following = onCluster.extend({ onEmpty: callback, output: z.enum(['stdout', 'stderr']).optional() });
const secret = z.strictObject({
  ...{ namespace: z.string(), name: z.string() },
  data: z.record(z.string(), z.instanceof(Uint8Array)),
});
const token = z.strictObject({ name: z.string() });

const OPTIONS = {
  apply: applying,
  plan: applying,
  diff: common.extend({ ...manifests, prune: flag }),
  stop: shutdown,
  restart: shutdown,
  start: common.extend({ names }),
  pause: common.extend({ names }),
  resume: common.extend({ names }),
  cancelReplace: common.extend({ names }),
  replace: destroying.extend({ names, files: files.optional(), env: flag }),
  cordon: onHost,
  uncordon: onHost,
  drain: onHost.extend({ ...destroying.shape, replace: flag, dryRun: flag }),
  maintain: following.extend({
    hosts: z.union([z.array(z.string()), z.literal('all')], 'must be a list of hosts, or "all"'),
    ...{ run: text, reboot: flag, disrupt: flag, dryRun: flag, confirm: callback },
  }),
  retryMaintenance: following,
  cancelMaintenance: following,
  rebalance: onCluster.extend({ dryRun: flag, confirm: callback }),
  import: common.extend({ vmid: z.int(), cluster: text }),
  get: listing.extend({ kind: z.string() }),
  watch: listing.extend({ kind: z.string(), onItems: callback }),
  ...{ getClusters: listing, getEndpoints: common, getHosts: listing, getVolumes: listing, getBackups: listing },
  events: common.extend({ name: text, sinceMs: z.number().min(0).optional(), onEvents: callback }),
  describe: common.extend({ name: z.string() }),
  retry: common.extend({ names: z.union([names, z.literal('failed')], 'must be a list of names, or "failed"') }),
  // `scale` itself says which counts there are.
  scale: destroying.extend({ pool: z.string(), replicas: z.unknown() }),
  kubeconfig: common.extend({ name: z.string(), ttlMs: z.number().optional() }),
  backup: common.extend({ name: z.string(), output: text }),
  restore: destroying.extend({ name: z.string(), from: z.string(), keysOnly: flag }),
  delete: consenting.extend({ ...manifests, names: names.optional(), files: files.optional(), forget: flag }),
  deleteVolumes: consenting.extend({ names, files: files.optional(), forget: flag }),
  inspect: z.strictObject({ endpoint: z.string(), fingerprint: text, ca: text, secret }),
  storeProxmoxToken: z.strictObject({ secret }),
  doctor: common.extend(manifests),
  orphans: common.extend({ files, env: flag, delete: names.optional(), confirm: callback }),
  ...{ createToken: token, revokeToken: token, getTokens: common, whoAmI: common },
};

export function checkArguments(operation: keyof typeof OPTIONS, options: unknown): void {
  const faults = faultsIn(OPTIONS[operation], options);
  if (faults) throw new InputError(`${operation}() was given what it cannot take: ${faults}`);
}
