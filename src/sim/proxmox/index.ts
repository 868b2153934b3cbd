export type { GuestRunner, GuestState, SimulatorState, TaskState, VolumeState } from './cluster/snapshot.ts';
export { parseSimulatorConfig, SimulatorConfigError, type SimulatorConfigInput } from './config.ts';
export type { FaultHandle, FaultRule } from './faults.ts';
export type { LoggedRequest } from './request-log.ts';
export { startProxmoxSimulator, type ProxmoxSimulator, type SimulatorOptions } from './simulator.ts';
