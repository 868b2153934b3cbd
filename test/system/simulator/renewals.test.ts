import { once } from 'node:events';
import { connect } from 'node:tls';
import { expect, test } from 'vitest';
import { rawApi, rawCluster } from '../../support/raw-proxmox.ts';

async function connectTo(sim, node: string) {
  const { hostname, port } = new URL(sim.endpoint(node).url);
  const socket = connect({ host: hostname, port: Number(port), ca: sim.ca });
  await once(socket, 'secureConnect');
  return socket.on('error', () => undefined).resume();
}

test('a renewed certificate has the same authority, and ends the connections of its host', async () => {
  const { sim, api } = await rawCluster({ seconds: { idle: 600 } });
  const [old, ...others] = sim.endpoints.map(({ fingerprint }) => fingerprint);
  const [root] = await api.get('/nodes/pve1/certificates/info');
  const open = await connectTo(sim, 'pve1');

  sim.renewCertificate('pve1');

  await new Promise((resolve) => open.on('close', resolve));
  expect(sim.fingerprint).not.toBe(old);
  expect(sim.endpoints.map(({ fingerprint }) => fingerprint)).toEqual([sim.fingerprint, ...others]);
  expect((await connectTo(sim, 'pve1')).getPeerCertificate().fingerprint256).toBe(sim.fingerprint);
  const fresh = rawApi(sim);
  expect(await fresh.get('/nodes/pve1/certificates/info')).toMatchObject([root, { fingerprint: sim.fingerprint }]);
  expect((await fresh.get('/nodes'))[0].ssl_fingerprint).toBe(sim.fingerprint);
});

test('a renewed token keeps its rights, and its old secret is refused', async () => {
  const { sim, api } = await rawCluster();
  expect(sim.renewToken()).toBe(sim.secret);
  expect((await api.call('GET /cluster/status')).status).toBe(401);
  expect((await rawApi(sim).call('GET /cluster/status')).status).toBe(200);
});

test('a backup is restored as it was, with disks of its own, after the VM is gone', async () => {
  const kept = { tags: 'a;b', description: 'notes', ide2: 'local:iso/seed.iso,media=cdrom' };
  const config = { ...kept, scsi0: 'local-lvm:4', scsi1: 'local-lvm:1,backup=0' };
  const { sim } = await rawCluster({ guests: [{ vmid: 100, name: 'web', config }] });
  const { smbios1 } = sim.state().guests[0].config;
  const backup = sim.backUp(100);
  sim.setGuestConfig(100, { tags: null });
  await sim.removeGuest(100);

  backup.restore({ vmid: 500 });
  backup.restore({ vmid: 900, node: 'pve2', status: 'running' });

  const { guests, volumes } = sim.state();
  const same = { ...kept, name: 'web', smbios1 };
  expect(guests).toMatchObject([
    { vmid: 500, node: 'pve1', status: 'stopped', config: { ...same, scsi0: 'local-lvm:vm-500-disk-0,size=4G' } },
    { vmid: 900, node: 'pve2', status: 'running', config: { ...same, scsi0: 'local-lvm:vm-900-disk-0,size=4G' } },
  ]);
  expect(guests[0].config).not.toHaveProperty('scsi1');
  const disks = volumes.filter(({ content }) => content === 'images').map(({ node, volid }) => `${node} ${volid}`);
  expect(disks).toEqual(['pve1 local-lvm:vm-500-disk-0', 'pve2 local-lvm:vm-900-disk-0']);
  expect(() => backup.restore({ vmid: 500 })).toThrow('Guest 500 exists already.');
});
