import { expect, test } from 'vitest';
import { schemaFaults } from '../support/pve-schema.ts';
import { hasUpstream } from '../support/upstream.ts';

test.skipIf(!hasUpstream).each([
  [{ vmid: '100', net0: 'virtio=02:00:00:00:00:01,bridge=vmbr0' }, []],
  [{}, ['vmid is missing']],
  [{ vmid: '99', bios: 'uefi' }, ['vmid cannot be "99"', 'bios cannot be "uefi"']],
  [{ vmid: '100', core: '1', net0: 'virtio,brdige=vmbr0' }, ['core is not known', 'net0.brdige is not known']],
])('the check against the API schema finds in %j: %j', (params, faults) => {
  const request = { method: 'POST', route: '/nodes/{node}/qemu', params: { node: 'pve1', ...params } };
  expect(schemaFaults(request)).toEqual(faults.map((fault) => `POST /nodes/{node}/qemu: ${fault}`));
});
