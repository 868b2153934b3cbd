// The fault matrix's jobs for a maintenance. A migration's and a shutdown's own reads are met in other jobs.
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { REBOOT } from '../maintenance/setting.ts';

const OWN_READS = /^\/cluster\/(status|config)|^\/nodes\/\{node\}\/(status|lxc|ceph)/;
const OWN_WRITES = /\/(migrate|status|shutdown|start)$/;

const jobOf = (name: string, spec: object) => ({
  name,
  spec,
  hosts: ['pve1', 'pve2', 'pve3'],
  /** A bystander on the host would rightly halt its reboot. */
  leavesVmidsFree: true,
  meets: ({ method, route, nth }) =>
    method === 'GET' ? OWN_READS.test(route) && nth <= (route === REBOOT.route ? 1 : 2) : OWN_WRITES.test(route),
  repeats: ({ name }) => /Host|Reboot|Turn|SafeToTake/.test(name),
  /** A reboot that may have been asked for is waited for. */
  awaits: ({ method, route }) => method === REBOOT.method && route === REBOOT.route,

  /** It stops at the question, so that only the workflow meets faults. */
  async prepare(site) {
    site.from = site.vm('a').node;
    let hasPlanned = false;
    const confirm = () => new Promise((resolve) => ((hasPlanned = true), (site.agree = () => resolve(true))));
    // The first host has the endpoint, and is rebooted like any other.
    site.maintaining = site.run('maintain', { hosts: [site.from], reboot: true, confirm });
    await eventually(() => hasPlanned).toBe(true);
  },

  ask: (site) => site.agree(),

  /** As an operator who retries once. */
  async finish(site) {
    site.agree();
    const { progress } = await site.maintaining;
    const last = progress.phase === 'Halted' ? await site.run('retryMaintenance', {}) : progress;
    expect(last, `${progress.message} ${last.message}`).toMatchObject({ state: 'done', displaced: [] });
    const { hosts } = site.sim.state();
    expect(hosts.filter(({ boots }) => boots > 0)).toMatchObject([{ name: site.from, boots: 1 }]);
    expect(await site.run('uncordon', { host: site.from })).toBe(false);
  },

  expectDone: (site, vm) => expect(vm.node).toBe(site.from),
});

export const MAINTENANCE_JOBS = [
  jobOf('maintain, with a move', {}),
  jobOf('maintain, with a shutdown', { node: 'pve2' }),
];
