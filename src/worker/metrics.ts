import type { Client } from '@temporalio/client';
import { CancelledFailure } from '@temporalio/common';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { collectDefaultMetrics, Counter, Histogram, Registry } from 'prom-client';
import { registerStateMetrics } from './state-metrics.ts';

/** What the Proxmox client publishes after each call. `kind` is set if the call failed. */
interface ProxmoxCall {
  method: string;
  route: string;
  status: string;
  kind?: string;
  seconds: number;
}

const PROXMOX_CHANNEL = 'slipway:proxmox';

export class Metrics {
  readonly registry = new Registry();
  readonly #steps = new Histogram({
    name: 'slipway_step_duration_seconds',
    help: 'How long each attempt of an activity took.',
    labelNames: ['step', 'outcome'],
    buckets: [0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 180, 600, 1800],
    registers: [this.registry],
  });
  readonly #calls = new Counter({
    name: 'slipway_proxmox_requests_total',
    help: 'Calls to the Proxmox API. The status is OK, or the reason code of the failure.',
    labelNames: ['method', 'route', 'status'],
    registers: [this.registry],
  });
  readonly #errors = new Counter({
    name: 'slipway_proxmox_errors_total',
    help: 'Calls to the Proxmox API that failed, by kind of failure.',
    labelNames: ['kind'],
    registers: [this.registry],
  });
  readonly #latency = new Histogram({
    name: 'slipway_proxmox_request_duration_seconds',
    help: 'How long calls to the Proxmox API took.',
    labelNames: ['method', 'route'],
    buckets: [0.01, 0.05, 0.25, 1, 5, 30],
    registers: [this.registry],
  });

  constructor() {
    collectDefaultMetrics({ register: this.registry });
    subscribe(PROXMOX_CHANNEL, this.#onProxmoxCall);
  }

  readonly timeSteps: ActivityInterceptorsFactory = ({ info }) => ({
    inbound: {
      execute: async (input, next) => {
        const end = this.#steps.startTimer({ step: info.activityType });
        try {
          const result = await next(input);
          end({ outcome: 'succeeded' });
          return result;
        } catch (error) {
          end({ outcome: error instanceof CancelledFailure ? 'cancelled' : 'failed' });
          throw error;
        }
      },
    },
  });

  /** Adds the state of a source's machines, pools, clusters and backups. */
  describeSource(client: Client, source: string): void {
    registerStateMetrics(this.registry, client, source);
  }

  close(): void {
    unsubscribe(PROXMOX_CHANNEL, this.#onProxmoxCall);
  }

  readonly #onProxmoxCall = (message: unknown): void => {
    const { method, route, status, kind, seconds } = message as ProxmoxCall;
    this.#calls.inc({ method, route, status });
    this.#latency.observe({ method, route }, seconds);
    if (kind) this.#errors.inc({ kind });
  };
}
