import { createCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { readManifests, startKube } from '../../support/kube.ts';
import { openCrd } from '../../support/open-crd.ts';
import { freePort } from '../../support/servers.ts';
import { hasUpstream, upstreamPath } from '../../support/upstream.ts';

/** Cluster API's own CRDs in one version, as there is no webhook to convert between them. */
function coreCrds(version: string) {
  if (!hasUpstream) {
    return [
      ...['Cluster', 'Machine'].map((kind) => openCrd(`cluster.x-k8s.io/${version}`, kind)),
      ...['IPAddressClaim', 'IPAddress'].map((kind) => openCrd(`ipam.cluster.x-k8s.io/${version}`, kind)),
    ];
  }
  const older = version === 'v1beta1' ? readManifests(upstreamPath('older')) : [];
  return readManifests(upstreamPath('cluster-api')).map((newest) => {
    const crd = older.find(({ metadata }) => metadata.name === newest.metadata.name) ?? newest;
    const versions = crd.spec.versions.filter(({ name }) => name === version).map((one) => ({ ...one, storage: true }));
    return { ...crd, spec: { ...crd.spec, versions } };
  });
}

/** A management cluster, and `slipway worker` with only the role that we ship. */
export async function startManagement(temporalReady, version: string, { args = [], env = {} } = {}) {
  const [temporal, kube, port] = await Promise.all([
    temporalReady,
    startKube({ crds: ['deploy/crds', ...coreCrds(version)] }),
    freePort(),
  ]);
  const { kubeconfig } = await kube.serviceAccount('slipway', 'deploy/rbac/cluster-api.yaml');
  const cli = createCli({ TEMPORAL_ADDRESS: temporal.address, ...env });
  const flags = ['--controllers=cluster-api', `--kubeconfig=${kubeconfig}`, `--health-address=127.0.0.1:${port}`];
  const health = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
  let worker;

  async function startWorker(scope = args) {
    worker = cli.start(['worker', ...flags, ...scope]);
    await eventually(async () => (await health('/readyz')).status).toBe(200);
  }

  await startWorker();
  return {
    ...{ version, kube, temporal, cli, health, startWorker },
    async killWorker() {
      worker.child.kill('SIGKILL');
      await worker.result;
    },
    /** The ids of a namespace's workflows that have not ended. */
    async running(namespace: string) {
      const ids = [];
      for await (const { workflowId } of temporal.client.workflow.list({ query: 'ExecutionStatus = "Running"' })) {
        if (workflowId.includes(`/${namespace}/`)) ids.push(workflowId);
      }
      return ids.sort();
    },
    async stop() {
      worker.child.kill('SIGKILL');
      await cli.dispose();
      await kube.stop();
    },
  };
}
