import { onTestFinished } from 'vitest';
import {
  startProxmoxSimulator,
  type SimulatorConfigInput,
  type SimulatorOptions,
} from '../../simulator/proxmox/index.ts';

/** Tasks end at once, though still after their reply, and `/cluster/resources` is never stale. */
export const instantSeconds = {
  ...{ download: 0, import: 0, clone: 0, upload: 0, resize: 0, start: 0, boot: 0, stop: 0, destroy: 0, migrate: 0 },
  ...{
    relay: 0,
    storageCheck: 0,
    allocate: 0,
    ha: 0.05,
    rebootDelay: 0.1,
    reboot: 0.2,
    cephRecovery: 0.2,
    replication: 0.05,
    sample: 0,
    lockWait: 1,
    authDelay: 0,
    agentPing: 0,
    agentTimeout: 0,
  },
};

export const threeNodes = [{ name: 'pve1' }, { name: 'pve2' }, { name: 'pve3' }];

/** Three hosts, each with `local` and `local-lvm`, unless `config` says otherwise. The caller closes it. */
export function startSimulator(config: SimulatorConfigInput = {}, options?: SimulatorOptions) {
  const seconds = { ...instantSeconds, ...config.seconds };
  return startProxmoxSimulator({ nodes: threeNodes, ...config, seconds }, options);
}

/** As `startSimulator`, closed when the test ends. A concurrent test passes its context's `onTestFinished`. */
export async function simulatorForTest(
  config?: SimulatorConfigInput,
  options?: SimulatorOptions,
  onEnd = onTestFinished,
) {
  const simulator = await startSimulator(config, options);
  onEnd(() => simulator.close());
  return simulator;
}
