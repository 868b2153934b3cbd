// The largest pool and the largest cluster, on Temporal's default limits.
import assert from 'node:assert/strict';
import { machines, pool } from './manifests.js';
import { expectRunning, INSTANT, megabytesOf, until, withRig } from './rig.js';

/** Builds, rolls, tags, retries and deletes one pool. `report` gets each of those with its seconds, as it ends. */
export const poolLife = (hosts, replicas, report) =>
  withRig({ hosts, seconds: INSTANT }, async ({ simulator, service, client, slipway, apply }) => {
    const small = { cpu: 1, memory: 512 };
    const ours = () => simulator.state().guests.filter(({ config }) => /^m-/.test(config.name));
    const available = async () =>
      (await client.workflow.getHandle('pool/file/default/m').describe()).memo.status.available;

    report('Building', (await apply(pool(replicas, { hardware: small }))).seconds);
    expectRunning(simulator, replicas);

    const larger = { hardware: { ...small, memory: 768 } };
    // With no terminal, the command lists each VM with its disks, and exits.
    const asked = performance.now();
    await assert.rejects(apply(pool(replicas, larger)), /exited with 2/);
    report('Asking about', (performance.now() - asked) / 1000);

    report('Rolling', (await apply(pool(replicas, larger), '--yes')).seconds);
    assert.deepEqual(
      ours().map(({ config }) => config.memory),
      Array(replicas).fill('768'),
    );

    report('Tagging', (await apply(pool(replicas, { ...larger, options: { tags: ['blue'] } }))).seconds);
    assert.ok(ours().every(({ config }) => config.tags.includes('blue')));

    await Promise.all(ours().map(({ vmid }) => simulator.stopGuest(vmid)));
    await until(async () => (await available()) === 0);
    report('Retrying', await slipway('retry', 'pool/m', '--timeout=4h'));
    expectRunning(simulator, replicas);

    report('Deleting', await slipway('delete', 'pool/m', '--yes', '--timeout=4h'));
    assert.deepEqual(ours(), []);
    return megabytesOf(service.pid, 'VmHWM');
  });

/** The seconds until each of `count` machines that fit no host says so. */
export const verdicts = (cluster, count) =>
  withRig({ ...cluster, seconds: INSTANT }, async ({ apply, statuses }) => {
    const started = performance.now();
    await apply(machines(count, { hardware: { cpu: 512 } }), '--wait=none');
    await until(async () => (await statuses()).filter(({ reason }) => reason === 'NoHostFits').length === count, 250);
    return (performance.now() - started) / 1000;
  });
