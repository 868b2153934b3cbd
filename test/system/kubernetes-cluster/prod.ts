// A KubernetesCluster called prod, on a simulated Proxmox with simulated guests.
import { randomInt } from 'node:crypto';
import { beforeEach, expect } from 'vitest';
import { parse } from 'yaml';
import { eventually } from '../../support/eventually.ts';
import { KubeadmGuests } from '../../support/kubeadm/guests.ts';
import { NODES } from '../../support/kubeadm/objects.ts';
import { call } from '../../support/kubeadm/pki.ts';
import type { Lab } from '../../support/lab.ts';
import { CHECKSUM, IMAGE_URL } from '../../support/site.ts';
import { uuidOf } from '../../support/workload.ts';

export const [OLD, NEW] = ['v1.33.4', 'v1.34.3'];
export const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

/** The ports of etcd and the API are fixed, so each guest needs a loopback address of its own. */
export const hasManyLoopbacks = process.platform === 'linux';

export const servers = (...numbers: number[]) => numbers.map((number) => `prod-cp-${number}`);
export const workers = (...numbers: number[]) => numbers.map((number) => `prod-general-${number}`);
export const namesOf = (objects) => objects.map(({ metadata }) => metadata.name).sort();

export type Prod = Awaited<ReturnType<typeof startProd>>;

/** Skips the tests that follow a failure, each of which would wait in vain. */
export function inOrder(prodOf: () => Prod) {
  let hasFailed = false;
  beforeEach(({ skip, onTestFailed }) => {
    skip(hasFailed, 'an earlier step has failed');
    onTestFailed(async () => {
      hasFailed = true;
      const { guests, status } = prodOf();
      console.error(guests.events, guests.errors, await status());
    });
  });
}

export async function startProd(lab: Lab, replicas: { servers: number; workers: number }, config = {}) {
  const guests = new KubeadmGuests((vmid) => site.sim.stopGuest(vmid));
  const nodes = [1, 2, 3, 4, 5].map((number) => ({ name: `pve${number}`, memoryGiB: 128 }));
  const storages = [
    { name: 'local', type: 'dir', content: ['iso', 'import'] },
    { name: 'zeph', type: 'rbd', content: ['images'] },
  ];
  const site = await lab.site({ nodes, storages, ...config }, { guestRunner: guests.runner });
  site.clusterAnnotations = {};
  const lan = `127.${randomInt(1, 255)}.${randomInt(256)}`;
  const spec = {
    version: OLD,
    image: { url: IMAGE_URL, checksum: CHECKSUM, checksumType: 'sha256' },
    network: { api: `${lan}.9`, addresses: [`${lan}.10-${lan}.49`], prefix: 24, gateway: `${lan}.1` },
    controlPlane: { replicas: replicas.servers },
    pools: [{ name: 'general', replicas: replicas.workers }],
  };
  site.extras = [{ apiVersion: 'slipway/v1alpha1', kind: 'KubernetesCluster', metadata: { name: 'prod' }, spec }];

  // Not through `site.run`, whose results are searched for secrets.
  let kubeconfig;
  async function kube(method: string, path: string, body?: object) {
    kubeconfig ??= parse(await lab.slipway.kubeconfig({ name: 'prod', namespace: site.namespace }));
    const [[{ cluster }], [{ user }]] = [kubeconfig.clusters, kubeconfig.users];
    const [cert, key] = [user['client-certificate-data'], user['client-key-data']].map(atob);
    return call({ ca: atob(cluster['certificate-authority-data']), cert, key }, method, cluster.server + path, body);
  }

  const list = async (path: string) => (await kube('GET', path)).items;
  const vms = () => site.vms().filter(({ config }) => !config.template);
  const vmNames = () => vms().map(({ config }) => config.name);
  const status = async () => (await site.handle('prod', 'kubernetes').describe()).memo.status;

  return {
    ...{ site, guests, spec, kube, list, vms, vmNames, status },
    templates: () => site.vms().filter(({ config }) => config.template),
    reaches: (wanted: object) => eventually(status).toMatchObject(wanted),
    apply: async (options = {}) => (await site.apply({}, options))[0],
    backups: () => lab.slipway.get('backups', { namespace: site.namespace }),
    /** The events that match, from this one on. */
    events: (pattern: RegExp, from = 0) => guests.events.slice(from).filter((event) => pattern.test(event)),

    /** The Nodes, the VMs and etcd's members agree. */
    async expectCluster(serverNames: string[], workerNames: string[]) {
      const all = [...serverNames, ...workerNames].sort();
      const nodes = await list(NODES);
      expect(vmNames().sort()).toEqual(all);
      expect(
        nodes.map(({ metadata, spec, status }) => [metadata.name, spec.providerID, status.conditions[0].status]),
      ).toEqual(all.map((name) => [name, `proxmox://${uuidOf(site.vm(name))}`, 'True']));
      expect(await guests.members()).toEqual(serverNames.toSorted());
      expect(guests.errors).toEqual([]);
    },

    /** The private keys and the join tokens of all seeds, and what opens them, in the forms that a leak could have. */
    secrets() {
      const texts = guests.all.flatMap(({ seed }) => Object.values(seed.files));
      const keys = texts.filter((text) => text.startsWith('-----BEGIN PRIVATE KEY'));
      const tokens = guests.all.flatMap(({ seed }) => seed.discovery?.users[0].user.token.split('.')[1] ?? []);
      const serials = guests.all.flatMap(({ seed }) => seed.serial || []);
      const parts = keys.flatMap((pem) => [pem.split('\n')[2], btoa(pem).slice(100, 160)]);
      return [...new Set([...parts, ...tokens, ...serials])];
    },
  };
}
