import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually } from '../../support/eventually.ts';

export const small = { hardware: { memory: 2048, disk: '10G' } };
export const gpu = { hardware: { ...small.hardware, pciDevices: [{ mapping: 'gpu' }] } };
export const REBOOT = { method: 'POST', route: '/nodes/{node}/status' };
export const hosts = (count: number) => Array.from({ length: count }, (_, index) => ({ name: `pve${index + 1}` }));
export const yes = () => Promise.resolve(true);

export const layoutOf = (site) =>
  Object.fromEntries(site.vms().map(({ config, node, status }) => [config.name, `${node} ${status}`]));
export const bootsOf = (site) => site.sim.state().hosts.map(({ boots }) => boots);
export const cordonsOf = async (lab, site) =>
  (await lab.slipway.get('hosts', { namespace: site.namespace })).flatMap(({ name, cordoned }) =>
    cordoned ? name : [],
  );

/** Builds the machines on that host, without tying them to it. */
export async function buildOn(site, host: string, machines: object) {
  await site.apply({}, { wait: 'none' });
  const others = site.sim.endpoints.map(({ node }) => node).filter((node) => node !== host);
  for (const other of others) await site.run('cordon', { host: other });
  await site.apply(machines);
  for (const other of others) await site.run('uncordon', { host: other });
}

/** Starts a maintenance, and lets a test wait for what it shows. */
export function begin(site, options: object) {
  const seen = [];
  const ended = site.run('maintain', { confirm: yes, ...options, onProgress: (progress) => seen.push(progress) });
  const shows = (wanted: object) => eventually(() => seen.at(-1)).toMatchObject(wanted);
  return { ended: ended.then(({ progress }) => progress), shows, seen };
}

export function scratch(onTestFinished) {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-maintain-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const path = (name: string) => join(folder, name);
  return { path, lines: (name: string) => readFileSync(path(name), 'utf8').trim().split('\n') };
}
