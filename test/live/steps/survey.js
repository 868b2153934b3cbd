import { takeInventory } from '../belongings.js';

/** Only reads. Returns what is there before the run, and the facts for the report's heading. */
export async function survey({ proxmox }) {
  const { version } = await proxmox.get('/version');
  const kindOf = ({ storage, type, shared }) => `${storage} (${type}${shared ? ', shared' : ''})`;
  const storages = [...new Set((await proxmox.storages()).map(kindOf))].sort();
  const facts = { proxmox: version, hosts: (await proxmox.hosts()).length, storages };
  return { facts, before: await takeInventory(proxmox) };
}
