import fc from 'fast-check';
import { expect, test } from 'vitest';
import { finishDrains } from '../../../src/pools/nodes.ts';
import { budgetOf, planPool } from '../../../src/pools/plan.ts';
import {
  acceptPlan,
  acceptReport,
  acceptMemberDiff,
  acceptSearch,
  acceptSpec,
  newRecord,
} from '../../../src/pools/record.ts';
import { statusOf } from '../../../src/pools/status.ts';

const ref = { source: 'file', namespace: 'default', name: 'web' };

const specOf = ({ replicas, maxSurge, maxUnavailable, zones }, image: number) => ({
  ...{ replicas, maxSurge, maxUnavailable, minReadySeconds: 0, drainTimeoutSeconds: 0 },
  zones: Array.from({ length: zones }, (_, index) => ({ name: `z${index}`, hosts: [`pve${index}`] })),
  template: { cluster: { name: 'lab', machineImages: [] }, vm: { image: { template: image } }, scheduling: {} },
});

/** The machines as they really are, and a pool that goes through the same steps as its workflow. */
class World {
  machines = new Map();
  sequence = 0;

  constructor(spec) {
    this.pool = newRecord({ ref, spec });
    acceptSearch(this.pool, [], 0);
  }

  get available() {
    return [...this.machines.values()].filter(({ phase }) => phase === 'Running').length;
  }

  /** Returns how many running machines it began to delete. */
  turn() {
    const { pool, available } = this;
    acceptPlan(pool, planPool(pool, 0), 0);
    for (const member of pool.members.filter(({ launch }) => launch)) {
      member.launch = undefined;
      this.set(member.name, 'Provisioning', member.zone?.replace('z', 'pve') ?? 'pve0');
    }
    for (const { name } of finishDrains(pool, 0)) this.set(name, 'Deleting');
    return available - this.available;
  }

  set(name: string, phase: string, host = this.machines.get(name).host) {
    const built = phase === 'Running' || !!this.machines.get(name)?.built;
    const status = {
      phase,
      built,
      host,
      providerID: built ? name : null,
      reason: null,
      addresses: [],
      attempt: 1,
      since: 0,
    };
    if (phase === 'gone') this.machines.delete(name);
    else this.machines.set(name, status);
    acceptReport(this.pool, { ref: { ...ref, name }, sequence: ++this.sequence, status, gone: phase === 'gone' }, 0);
  }

  /** Moves one machine on, for better or for worse. */
  step(pick: number, well: boolean) {
    const [name, { phase, built }] = [...this.machines][pick % this.machines.size] ?? ['', {}];
    const worse = built ? ['Unknown', 'Stopped'][pick % 2] : 'Failed';
    if (name) this.set(name, phase === 'Deleting' ? 'gone' : well ? 'Running' : worse);
  }

  /** The pool's workflow is lost, and a new one finds the members. */
  restart() {
    this.pool = newRecord({ ref, spec: this.pool.spec });
    const found = [...this.machines].map(([name, status]) => ({ name, uuid: name, status, imageSpec: {} }));
    acceptMemberDiff(this.pool, { found, gone: [], abandoned: [] }, 0);
    acceptSearch(this.pool, [], 0);
  }

  settle() {
    for (let round = 0; round < 100; round++) {
      this.turn();
      if (statusOf(this.pool, 0).phase === 'Ready') return;
      for (const [name, { phase }] of [...this.machines]) this.set(name, phase === 'Deleting' ? 'gone' : 'Running');
    }
  }
}

const budget = fc.oneof(fc.nat(3), fc.constantFrom('10%', '25%', '50%', '100%'));
const settings = fc.record({
  replicas: fc.integer({ min: 1, max: 9 }),
  maxSurge: budget,
  maxUnavailable: budget,
  zones: fc.nat(3),
});
const event = fc.record({
  kind: fc.constantFrom('well', 'well', 'well', 'well', 'well', 'well', 'badly', 'restart', 'newImage'),
  pick: fc.nat(50),
});

test('no rollout leaves its budget, whatever fails or restarts, and each ends once all is well', () => {
  const property = fc.property(settings, fc.array(event, { maxLength: 120, size: 'max' }), (given, events) => {
    const world = new World(specOf(given, 0));
    const { maxTotal, minAvailable } = budgetOf(world.pool.spec, given.replicas);
    world.settle();
    acceptSpec(world.pool, { spec: specOf(given, 1) }, 0);
    for (const { kind, pick } of events) {
      if (world.turn() > 0) expect(world.available).toBeGreaterThanOrEqual(minAvailable);
      expect(world.machines.size).toBeLessThanOrEqual(maxTotal);
      if (kind === 'restart') world.restart();
      else if (kind === 'newImage') acceptSpec(world.pool, { spec: specOf(given, pick % 3) }, 0);
      else world.step(pick, kind === 'well');
    }
    world.settle();
    expect(statusOf(world.pool, 0)).toMatchObject({ phase: 'Ready', updated: given.replicas, current: given.replicas });
  });
  fc.assert(property, { seed: 19, numRuns: 400 });
});
