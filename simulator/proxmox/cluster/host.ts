import type { LimitFunction } from 'p-limit';
import type { NodeConfig } from '../config.ts';
import type { Certificate } from '../http/certificates.ts';
import type { TaskIndex } from './tasks.ts';

export interface Host extends NodeConfig {
  /** On loopback. The hosts share one port, as they do on a real cluster. */
  address: string;
  /** In bytes. */
  memory: number;
  certificate: Certificate;
  tasks: TaskIndex;
  /** In milliseconds since 1970. */
  bootedAt: number;
  /** How often it has come up again, and whether it is on its way down for a reboot. */
  boots: number;
  isRebooting?: boolean;
  /** Tells one time away from the next, so that only an unbroken one gets the host fenced. */
  absence?: object;
  /** pvedaemon's three workers, each of which runs one handler at a time. */
  workers: LimitFunction;
}

export const uptimeOf = ({ bootedAt }: Host): number => Math.floor((Date.now() - bootedAt) / 1000);
