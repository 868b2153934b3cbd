// A user's program. scripts/check-package.sh compiles and runs it against the installed package.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { Slipway, type Machine } from 'slipway';

const simulator = spawn('node_modules/.bin/slipway', ['sim', 'proxmox'], { stdio: ['ignore', 'pipe', 'inherit'] });
const slipway = new Slipway();
try {
  const [line] = await once(createInterface(simulator.stdout), 'line');
  const { url, tokenId, secret, fingerprint } = JSON.parse(line);
  const text = readFileSync('node_modules/slipway/examples/machine.yaml', 'utf8')
    .replace('${PROXMOX_URL}', url)
    .replace('${PROXMOX_TOKENID}', tokenId)
    .replace('${PROXMOX_SECRET}', secret)
    .replace('${PROXMOX_FINGERPRINT}', fingerprint)
    .replace('${SSH_PUBLIC_KEY}', 'ssh-ed25519 AAAA example');
  const files = [{ name: 'machine.yaml', text }];

  const applied = await slipway.apply({ files, timeoutMs: 120_000 });
  assert.equal(applied[0].state, 'done');
  const [machine]: Machine[] = await slipway.get('machines', { name: 'first' });
  assert.equal(machine.phase, 'Running');
  // @ts-expect-error The types are real ones, not `any`.
  assert.equal(machine.vmId, undefined);

  const deleted = await slipway.delete({ files, timeoutMs: 120_000 });
  assert.equal(deleted[0].state, 'done');
  console.log(`The library built and deleted VM ${machine.vmid} on ${machine.host}.`);
} finally {
  await slipway.close();
  simulator.kill();
}
