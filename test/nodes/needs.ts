import { findProgram } from '../../src/worker/service/programs.ts';
import { environmentWith } from '../support/debian-packages.ts';
import { findKubeProgram } from '../support/kube-programs.ts';
import { build, RECIPES } from './cache.ts';

export async function dnsmasqEnvironment() {
  const env = await environmentWith('dnsmasq-base', ['dnsmasq', '--version']);
  if (!env) throw new Error('dnsmasq is not on PATH, and could not be fetched.');
  return env;
}

export async function installEverything() {
  await Promise.all([...RECIPES.map(build), dnsmasqEnvironment(), findProgram('temporal', { onInstall: console.log })]);
  // For Cluster API's management cluster.
  if (process.env.SLIPWAY_CONTROLLERS) await findKubeProgram('etcd');
}
