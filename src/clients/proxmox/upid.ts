import { ReasonError } from '../../model/reasons.ts';

export interface Task {
  upid: string;
  /** The host that runs it, which is not always the one that it was asked of. */
  node: string;
  type: string;
  id: string;
  user: string;
  /** Seconds since 1970, by the host's clock. */
  startTime: number;
}

const UPID = /^UPID:([^:]+):[0-9A-F]{8}:[0-9A-F]{8,9}:([0-9A-F]{8}):([^:]+):([^:]*):([^:]+):$/i;

export function parseUpid(upid: string): Task {
  const [, node, start = '', type = '', id = '', user = ''] = UPID.exec(upid) ?? [];
  if (!node) throw new ReasonError('OutcomeUnknown', `Proxmox named a task in an unknown way: ${upid}`);
  return { upid, node, type, id, user, startTime: parseInt(start, 16) };
}
