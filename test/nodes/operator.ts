// A platform engineer at a site with real guests: the command line, the file that `init` wrote, and kubectl.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { ServiceFolder } from '../../src/worker/service/folder.ts';
import { createCli } from '../support/cli.ts';
import { eventually } from '../support/eventually.ts';
import { cached } from './cache.ts';
import { run } from './commands.ts';
import { startRealSite } from './site.ts';

export type Operator = Awaited<ReturnType<typeof startOperator>>;

export async function startOperator(hosts: number, config = {}) {
  process.env.TMPDIR = process.env.SLIPWAY_NODES_FOLDER;
  const nodes = Array.from({ length: hosts }, (_, index) => ({ name: `pve${index + 1}`, memoryGiB: 128 }));
  const site = await startRealSite({ nodes, ...config });
  const { sim } = site;
  const cli = createCli({
    ...{ PROXMOX_URL: sim.url, PROXMOX_TOKENID: sim.tokenId },
    ...{ PROXMOX_SECRET: sim.secret, PROXMOX_FINGERPRINT: sim.fingerprint },
  });

  /** The tests take long, so progress is shown as it comes. */
  function attempt(command: string) {
    const { child, result } = cli.start(command.split(' '));
    process.stderr.write(`${new Date().toISOString()} slipway ${command}\n`);
    child.stderr.pipe(process.stderr, { end: false });
    return result;
  }

  async function slipway(command: string) {
    const { code, stdout, stderr } = await attempt(command);
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  }

  /** Changes the spec of the KubernetesCluster in NAME.yaml. */
  function edit(name: string, change: (spec) => unknown, to = name) {
    const text = readFileSync(join(cli.folder, `${name}.yaml`), 'utf8');
    const objects = parseAllDocuments(text).map((document) => document.toJS());
    const cluster = objects.find(({ kind }) => kind === 'KubernetesCluster');
    cluster.metadata.name = to;
    change(cluster.spec);
    cli.write(`${to}.yaml`, objects.map((object) => JSON.stringify(object)).join('\n---\n'));
  }

  const kubectlOf =
    (name: string) =>
    (command: string, ...more: string[]) =>
      run(
        join(cached('kubernetes'), 'v1.34.3/bin/kubectl'),
        ...[`--kubeconfig=${join(cli.folder, `${name}.kubeconfig`)}`, `--cache-dir=${join(cli.folder, 'kubectl')}`],
        ...command.split(' '),
        ...more,
      );

  return {
    ...{ site, cli, attempt, slipway, edit, kubectlOf },
    vms: () => sim.state().guests.filter(({ config }) => !config.template),
    templates: () => sim.state().guests.filter(({ config }) => config.template),
    async init(name: string, flags: string) {
      await slipway(`init --kubernetes --name ${name} --output ${name}.yaml ${flags}`);
      edit(name, (spec) => Object.assign(spec, { image: site.image, mirror: site.mirror }));
    },
    async saveKubeconfig(name: string) {
      cli.write(`${name}.kubeconfig`, await slipway(`kubeconfig ${name}`));
    },
    /** A command that waits starts it again. */
    async killSlipway() {
      const service = new ServiceFolder(cli.home);
      const { pid } = service.state();
      process.kill(pid, 'SIGKILL');
      await eventually(() => [undefined, pid].includes(service.state()?.pid)).toBe(false);
    },
    async stop() {
      await cli.dispose();
      await site.stop();
    },
  };
}
