import fc from 'fast-check';
import { expect, test } from 'vitest';
import { dequeue, runningLink } from '../../../src/core/link.ts';
import { budgetOf } from '../../../src/core/pool/disruption.ts';
import { acceptFound, acceptPlan, acceptReport, acceptSearch } from '../../../src/core/pool/membership.ts';
import { finishDrains } from '../../../src/core/pool/nodes.ts';
import { planPool } from '../../../src/core/pool/plan.ts';
import { previewPool } from '../../../src/core/pool/preview.ts';
import { acceptSpec, newPoolRecord } from '../../../src/core/pool/requests.ts';
import { reviewPool } from '../../../src/core/pool/status.ts';

const ref = { source: 'file', namespace: 'default', name: 'web' };

const specOf = ({ replicas, maxSurge, maxUnavailable, zones }, image: number) => ({
  ...{ replicas, maxSurge, maxUnavailable, minReadySeconds: 0, drainTimeoutSeconds: 0 },
  zones: Array.from({ length: zones }, (_, index) => ({ name: `z${index}`, hosts: [`pve${index}`] })),
  template: {
    cluster: { name: 'lab', machineImages: [] },
    vm: { image: { template: image }, hardware: { disk: '10G', extraDisks: [] }, options: {} },
    scheduling: {},
  },
});

/** The machines as they really are, and a pool that goes through the same steps as its workflow. */
class World {
  machines = new Map();
  sequence = 0;
  canProve = true;
  /** The built machines that it has begun to delete. */
  destroyed: string[] = [];

  constructor(spec) {
    this.pool = newPoolRecord({ ref, spec });
    acceptSearch(this.pool, [], 0);
  }

  get available() {
    return [...this.machines.values()].filter(({ phase }) => phase === 'Running').length;
  }

  /** Returns how many running machines it began to delete. */
  turn() {
    const { pool, available } = this;
    const plan = planPool(pool, 0);
    acceptPlan(pool, plan, 0);
    const members = plan.unproven.map(({ name }) => name);
    pool.proof = this.canProve && members.length > 0 ? { state: 'proven', members } : undefined;
    for (const member of pool.members.filter(({ link }) => link.state !== 'running')) {
      member.link = runningLink();
      this.set(member.name, 'Provisioning', member.zone?.replace('z', 'pve') ?? 'pve0');
    }
    // A retry changes nothing here, so it is answered at once.
    for (const { link } of pool.members) dequeue(link, 'retry');
    for (const { name, status } of finishDrains(pool, 0)) {
      if (status.built) this.destroyed.push(name);
      this.set(name, 'Deleting');
    }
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
      guestAnswered: phase === 'Running',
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
    this.pool = newPoolRecord({ ref, spec: this.pool.spec });
    const found = [...this.machines].map(([name, status]) => ({ name, uuid: name, status, imageSpec: {} }));
    acceptFound(this.pool, found, 0);
    acceptSearch(this.pool, [], 0);
  }

  settle() {
    for (let round = 0; round < 100; round++) {
      this.turn();
      if (reviewPool(this.pool, 0).status.phase === 'Ready') return;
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
    expect(reviewPool(world.pool, 0).status).toMatchObject({
      phase: 'Ready',
      updated: given.replicas,
      current: given.replicas,
    });
  });
  fc.assert(property, { seed: 19, numRuns: 400 });
});

const mishaps = fc.array(fc.record({ well: fc.constantFrom(true, true, true, false), pick: fc.nat(50) }), {
  maxLength: 60,
  size: 'max',
});

test('a pool destroys the members that were listed and no others, whatever fails after the question', () => {
  const property = fc.property(settings, settings, fc.nat(1), mishaps, (first, next, image, events) => {
    const world = new World(specOf(first, 0));
    world.settle();
    const spec = specOf(next, image);
    const members = previewPool({ ref, spec }, world.pool, 0).flatMap((one) => (one.loss ? [one.ref.name] : []));
    acceptSpec(world.pool, { spec, consent: { members } }, 0);
    for (const { pick, well } of events) {
      world.step(pick, well);
      world.turn();
    }
    world.settle();
    expect(world.destroyed.toSorted()).toEqual(members.toSorted());
    expect(reviewPool(world.pool, 0).status).toMatchObject({ phase: 'Ready', current: next.replicas });
  });
  fc.assert(property, { seed: 25, numRuns: 400 });
});

test('with no proof of a successor, a rollout never leaves fewer built members than replicas', () => {
  const property = fc.property(settings, mishaps, (given, events) => {
    const world = new World(specOf(given, 0));
    world.settle();
    world.canProve = false;
    acceptSpec(world.pool, { spec: specOf(given, 1) }, 0);
    for (const { pick, well } of events) {
      world.turn();
      const built = [...world.machines.values()].filter(({ built, phase }) => built && phase !== 'Deleting');
      expect(built.length).toBeGreaterThanOrEqual(given.replicas);
      world.step(pick, well);
    }
  });
  fc.assert(property, { seed: 25, numRuns: 400 });
});
