// The statuses that Cluster API reads, as merge patches with the fields of both of its contracts.
import type { Obstacle, ProxmoxClusterState, ProxmoxMachineState, ObservedObject } from '../../model/cluster-api.ts';
import { SPEC_REFUSED, type MachineStatus } from '../../model/machine.ts';
import { check } from '../problems.ts';
import { parseShape } from '../shape.ts';
import { proxmoxMachineTemplateSpecSchema } from './schemas/templates.ts';

export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message: string;
}

export interface StatusPatch extends Record<string, unknown> {
  conditions: Condition[];
}

const PROVISIONED = { ready: true, initialization: { provisioned: true } };
const INSTANCE_STATUS: Record<string, string> = { Running: 'running', Stopped: 'stopped' };

export function machineStatusOf(state: ProxmoxMachineState): StatusPatch {
  const { machine, obstacle, providerID } = state;
  // Once there is a machine, `Ready` is about its VM alone: a typo must not make a healthy node look broken.
  const ready = machine ? readinessOf(machine) : state.paused ? undefined : holdsUnless('Ready', obstacle);
  return {
    ...describing(state, [ready, state.paused ? undefined : acceptanceOf(obstacle ?? refusalOf(machine))]),
    ...(providerID && machine?.built && PROVISIONED),
    ...(machine && {
      ...failureOf(machine, providerID),
      phase: machine.phase,
      instanceStatus: INSTANCE_STATUS[machine.phase] ?? null,
      failureDomain: machine.host,
      addresses: machine.addresses.length > 0 ? machine.addresses : undefined,
    }),
    config: state.config,
  };
}

/** A spec that waits for something else has not been judged yet. */
function acceptanceOf(obstacle?: Obstacle): Condition {
  const condition = holdsUnless('SpecAccepted', obstacle);
  return obstacle?.reason.startsWith('WaitingFor') ? { ...condition, status: 'Unknown' } : condition;
}

function refusalOf(machine?: MachineStatus): Obstacle | undefined {
  const message = machine?.warnings.findLast((warning) => warning.startsWith(SPEC_REFUSED));
  return message ? { reason: 'ChangeRefused', message } : undefined;
}

function readinessOf({ phase, reason, message, warnings }: MachineStatus): Condition {
  const aboutVm = warnings.filter((warning) => !warning.startsWith(SPEC_REFUSED));
  if (phase === 'Running') return { type: 'Ready', status: 'True', reason: 'Ready', message: aboutVm.join(' ') };
  const status = phase === 'Unknown' ? 'Unknown' : 'False';
  return { type: 'Ready', status, reason: reason ?? phase, message: message ?? '' };
}

/** Older Cluster APIs replace a machine that has these, so a node that Slipway merely cannot see never gets them. */
function failureOf({ phase, reason, message }: MachineStatus, providerID?: string): object {
  const lost = phase === 'Failed' && (!providerID || reason === 'VmMissing');
  if (!lost) return { failureReason: null, failureMessage: null };
  return { failureReason: providerID ? 'UpdateError' : 'CreateError', failureMessage: `${reason}: ${message}` };
}

export function clusterStatusOf(state: ProxmoxClusterState): StatusPatch {
  const { hosts, obstacle, paused } = state;
  const domains = hosts?.map(({ name, online }) => ({ name, controlPlane: online }));
  return {
    ...describing(state, [paused ? undefined : holdsUnless('Ready', obstacle)]),
    ...(hosts && !obstacle && PROVISIONED),
    // The contract takes from 1 to 100.
    failureDomains: domains?.length === 0 ? null : domains?.slice(0, 100),
  };
}

/** What the autoscaler needs in order to scale from zero. Undefined for a template that makes no machine. */
export function templateStatusOf(spec: unknown): Record<string, unknown> | undefined {
  const { value } = check((report) => parseShape(proxmoxMachineTemplateSpecSchema, spec, report));
  if (!value) return undefined;
  const { hardware, options } = value.template.spec;
  return {
    capacity: { cpu: String(options?.vcpus || hardware.cpu * (hardware.sockets ?? 1)), memory: `${hardware.memory}Mi` },
    nodeInfo: { architecture: options?.arch === 'aarch64' ? 'arm64' : 'amd64', operatingSystem: 'linux' },
  };
}

const holdsUnless = (type: string, obstacle?: Obstacle): Condition =>
  obstacle ? { type, status: 'False', ...obstacle } : { type, status: 'True', reason: type, message: '' };

function describing({ paused, generation }: ObservedObject, conditions: (Condition | undefined)[]): StatusPatch {
  const pause = holdsUnless('Paused');
  const all: (Condition | undefined)[] = [
    ...conditions,
    paused ? { ...pause, message: paused } : { ...pause, status: 'False', reason: 'NotPaused' },
  ];
  const observed = { observedGeneration: generation };
  return { ...observed, conditions: all.flatMap((condition) => (condition ? { ...condition, ...observed } : [])) };
}
