export { parseSimulatorConfig, SimulatorConfigError, type SimulatorConfigInput } from './config.ts';
export { startProxmoxSimulator, type ProxmoxSimulator, type SimulatorOptions } from './simulator.ts';
