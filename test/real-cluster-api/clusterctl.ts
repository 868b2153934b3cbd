// clusterctl, with local repositories made of the named folder and of our release.
import { execFile, execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { readManifests } from '../support/kube.ts';

export const FOLDER = process.env.SLIPWAY_CONTROLLERS;
export const hasIpam = existsSync(join(FOLDER, 'ipam'));
export const { contract, minor } = readManifests(join(FOLDER, 'metadata.yaml'))[0].releaseSeries.reduce((a, b) =>
  a.major * 100 + a.minor > b.major * 100 + b.minor ? a : b,
);

export function createClusterctl(home: string) {
  function repository(name: string, type: string, path: string, file: string, series) {
    const url = join(home, path, `v${series.major}.${series.minor}.0`, file);
    const metadata = { apiVersion: 'clusterctl.cluster.x-k8s.io/v1alpha3', kind: 'Metadata', releaseSeries: [series] };
    mkdirSync(dirname(url), { recursive: true });
    writeFileSync(join(dirname(url), 'metadata.yaml'), JSON.stringify(metadata));
    if (existsSync(join(FOLDER, file))) copyFileSync(join(FOLDER, file), url);
    else writeFileSync(url, '');
    return { name, type, url };
  }

  const series = { major: 1, minor, contract };
  const script = ['scripts/clusterctl-release.js', 'registry.example/slipway:test', join(home, 'ours'), contract];
  const ours = execFileSync(process.execPath, script, { encoding: 'utf8' }).trim();
  const providers = [
    repository('cluster-api', 'CoreProvider', 'cluster-api', 'core-components.yaml', series),
    repository('kubeadm', 'BootstrapProvider', 'bootstrap-kubeadm', 'bootstrap-components.yaml', series),
    repository('kubeadm', 'ControlPlaneProvider', 'control-plane-kubeadm', 'control-plane-components.yaml', series),
    repository('in-cluster', 'IPAMProvider', 'ipam-in-cluster', 'ipam-components.yaml', { ...series, minor: 0 }),
    // As CAPPX's users have it.
    repository('proxmox', 'InfrastructureProvider', 'infrastructure-proxmox', 'cappx.yaml', {
      major: 0,
      minor: 4,
      contract: 'v1beta1',
    }),
    { name: 'slipway', type: 'InfrastructureProvider', url: join(ours, 'infrastructure-components.yaml') },
  ];
  const config = join(home, 'clusterctl.yaml');
  const neverFetched = { url: join(home, 'cert-manager', 'v1.0.0', 'cert-manager.yaml'), version: 'v1.0.0' };
  writeFileSync(config, JSON.stringify({ providers, 'cert-manager': neverFetched }));

  return async function clusterctl({ kubeconfig }, args: string[], variables = {}) {
    const env = { PATH: process.env.PATH, HOME: home, CLUSTERCTL_DISABLE_VERSIONCHECK: 'true', ...variables };
    const all = [...args, '--config', config, '--kubeconfig', kubeconfig];
    return (await promisify(execFile)(join(FOLDER, 'clusterctl'), all, { env })).stdout;
  };
}
