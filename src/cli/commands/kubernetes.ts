import { findLogin } from '../../client/login.ts';
import type { Doomed } from '../../operations/doomed.ts';
import { Consent, listLostMembers } from '../consent.ts';
import { EXIT } from '../exit.ts';
import type { DestroyFlags } from '../options.ts';
import { showProgress } from '../progress/index.ts';
import { perform } from '../session.ts';

export async function printKubeconfig(
  name: string,
  { namespace, ttl }: { namespace?: string; ttl: number },
): Promise<void> {
  process.stdout.write(await perform('kubeconfig', { name, namespace, ttlMs: ttl }));
}

export async function takeBackup(
  name: string,
  { namespace, output }: { namespace?: string; output?: string },
): Promise<void> {
  const taken = await perform('backup', { name, namespace, output });
  console.log(taken.name);
  const file = output ?? taken.file + (findLogin(process.env) ? ' on the server' : '');
  console.error(`Wrote ${file}. It holds the cluster's keys and all its Secrets.`);
}

export async function restoreCluster(
  name: string,
  flags: DestroyFlags & { from: string; keysOnly?: boolean },
): Promise<number> {
  const { namespace, from, keysOnly, unprotect, deleteLocalData, wait } = flags;
  const consent = new Consent('restore', flags);

  if (keysOnly) {
    await perform('restore', { name, namespace, from, keysOnly });
    console.error(
      'This home now has the keys and that backup. If no other home looks after the cluster, run `slipway apply --adopt -f FILE`.',
    );
    return EXIT.done;
  }
  const confirm = async (servers: Doomed[]): Promise<boolean> =>
    consent.ask(`Destroy ${await listLostMembers(servers)}, and lose what the cluster has stored since the backup?`);
  const options = { name, namespace, from, unprotect, deleteLocalData, wait, confirm };
  return consent.exitCode(
    await showProgress(flags, (waiting) => perform('restore', { ...options, ...waiting })),
    'Nothing was restored.',
  );
}
