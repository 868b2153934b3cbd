// A program in plain JavaScript can pass anything to the library.
import { z } from 'zod';
import { faultsIn } from '../model/schemas/check.ts';
import { InputError } from './errors.ts';

const callback = z.custom((value) => typeof value === 'function', 'must be a function').optional();
const [flag, text] = [z.boolean().optional(), z.string().optional()];
const names = z.array(z.string(), 'must be a list of names, such as ["web-1"]');
const files = z.array(
  z.union([z.string(), z.object({ name: z.string(), text: z.string() })], 'must be a path, or {name, text}'),
  'must be a list of paths, such as ["machines.yaml"]',
);

const common = z.object({
  ...{ namespace: text, allNamespaces: flag, adopt: flag, wait: text },
  timeoutMs: z.union([z.number(), z.literal(Infinity)]).optional(),
  signal: z.instanceof(AbortSignal).optional(),
  ...{ onNote: callback, onProgress: callback, onSecret: callback, onCluster: callback },
});

const applying = common.extend({
  files,
  restart: flag,
  fixDrift: flag,
  prune: flag,
  unprotect: flag,
  confirm: callback,
});
const shutdown = common.extend({ names, force: flag, graceMs: z.number().optional() }).strict();
const onHost = common.extend({ host: z.string(), cluster: text });

const OPTIONS = {
  apply: applying,
  plan: applying,
  diff: common.extend({ files }),
  stop: shutdown,
  restart: shutdown,
  start: common.extend({ names }),
  replace: common.extend({ names, files: files.optional(), unprotect: flag, confirm: callback }).strict(),
  cordon: onHost.strict(),
  uncordon: onHost.strict(),
  // Strict, since a mistyped `dryRun` would move machines.
  drain: onHost.extend({ replace: flag, unprotect: flag, dryRun: flag, confirm: callback }).strict(),
  import: common.extend({ vmid: z.int(), cluster: text }),
  get: common.extend({ kind: z.string(), name: text, cluster: text, pool: text }),
  describe: common.extend({ name: z.string() }),
  retry: common.extend({ names: z.union([names, z.literal('failed')], 'must be a list of names, or "failed"') }),
  scale: common.extend({ pool: z.string() }),
  // Strict, since a mistyped `forget` would destroy.
  delete: common
    .extend({ names: names.optional(), files: files.optional(), forget: flag, unprotect: flag, confirm: callback })
    .strict(),
};

export function checkArguments(operation: keyof typeof OPTIONS, options: unknown): void {
  // A mistyped `confirm` would prune unasked. Without `prune` it stays as lenient as programs for 0.1.0 may expect.
  const prunes = operation === 'apply' && z.object({ prune: z.literal(true) }).safeParse(options).success;
  const faults = faultsIn(prunes ? applying.strict() : OPTIONS[operation], options);
  if (faults) throw new InputError(`${operation}() was given what it cannot take: ${faults}`);
}
