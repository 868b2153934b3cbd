import { RE2JS } from 're2js';
import { getOrAdd } from '../maps.ts';
import type { Guest, Inventory } from './inventory.ts';
import type { Reservation, SchedulingRequest } from './placement.ts';
import type { SchedulingRules } from './rules.ts';

const LOWEST_VMID = 100;
const HIGHEST_VMID = 999_999_999;
/** The Proxmox CSI plugin names its volumes after this one, so a VM that had it would take them along when destroyed. */
const CSI_VMID = 9999;

export interface VmidRefusal {
  reason: 'NoVmidFree' | 'VmidTaken';
  message: string;
}

interface Search {
  /** Names what is searched, both in a refusal and as the key of its cursor. */
  among: string;
  cure: string;
  vmids: () => Iterator<number, void>;
}

/** Hands out the VMIDs of one batch. Each search goes on where it last stopped, so a batch passes a taken VMID once. */
export class Vmids {
  readonly #inventory: Inventory;
  readonly #holders: Map<number, Guest | Reservation>;
  /** Pinned by a request of the batch, or found taken by one: never given to a machine that could have another. */
  readonly #shunned: Set<number | undefined>;
  readonly #cursors = new Map<string, { rest: Iterator<number, void>; at: IteratorResult<number, void> }>();

  constructor(inventory: Inventory, reservations: readonly Reservation[], requests: readonly SchedulingRequest[]) {
    this.#inventory = inventory;
    this.#holders = new Map(inventory.guests.map((guest) => [guest.vmid, guest]));
    this.#shunned = new Set(requests.flatMap(({ rules, avoidVmids }) => [rules.vmID, ...avoidVmids]));
    for (const { vmid } of inventory.quarantined ?? []) this.#shunned.add(vmid);
    for (const reservation of reservations) this.reserve(reservation);
  }

  reserve(reservation: Reservation): void {
    this.#holders.set(reservation.placement.vmid, reservation);
  }

  /** The VMID that the request would get. It stays free until it is reserved. */
  choose({ rules, avoidVmids }: SchedulingRequest): number | VmidRefusal {
    if (rules.vmID === undefined) return this.#firstFree(searchFor(rules, this.#inventory));
    const holder = this.#holders.get(rules.vmID);
    const quarantine = this.#inventory.quarantined?.find(({ vmid }) => vmid === rules.vmID);
    if (quarantine && !holder) {
      const message = `VMID ${rules.vmID} is kept out of use until ${new Date(quarantine.until).toISOString()}, because a request for it may still reach Proxmox. Wait, or change spec.vmID.`;
      return { reason: 'NoVmidFree', message };
    }
    if (!holder && !avoidVmids.includes(rules.vmID)) return rules.vmID;
    const message = `VMID ${rules.vmID} belongs to ${nameOf(holder)}. Free it, or change or remove spec.vmID; for several machines, use the annotation vmid.qemu-scheduler/range.`;
    return { reason: 'VmidTaken', message };
  }

  #firstFree({ among, cure, vmids }: Search): number | VmidRefusal {
    const cursor = getOrAdd(this.#cursors, among, () => {
      const rest = vmids();
      return { rest, at: rest.next() };
    });
    for (; !cursor.at.done; cursor.at = cursor.rest.next()) {
      const vmid = cursor.at.value;
      if (!this.#holders.has(vmid) && !this.#shunned.has(vmid) && vmid !== CSI_VMID) return vmid;
    }
    return { reason: 'NoVmidFree', message: `No VMID ${among} is free. ${cure}, or delete a guest that holds one.` };
  }
}

function searchFor({ vmidRange: range, vmidRegex: regex }: SchedulingRules, { nextId, vmidLimit }: Inventory): Search {
  if (range) {
    return {
      among: `from ${range.from} to ${range.to}`,
      cure: 'Widen vmid.qemu-scheduler/range',
      vmids: () => count(Math.max(range.from, LOWEST_VMID), Math.min(range.to, HIGHEST_VMID)),
    };
  }
  if (regex === undefined) {
    const last = vmidLimit === undefined ? HIGHEST_VMID : vmidLimit - 1;
    return {
      among: `of the datacenter's range, which ends with ${last},`,
      cure: 'Widen its next-id range under Datacenter > Options',
      vmids: () => count(nextId, last),
    };
  }
  return {
    among: `that matches ${regex} from ${nextId} (the datacenter's next free one) to ${HIGHEST_VMID}`,
    cure: 'Widen vmid.qemu-scheduler/regex',
    vmids: () => matchingNumbers(regex, nextId, HIGHEST_VMID),
  };
}

function* count(from: number, to: number): Generator<number, void> {
  for (let vmid = from; vmid <= to; vmid++) yield vmid;
}

function nameOf(holder: Guest | Reservation | undefined): string {
  if (!holder) return 'a guest that the token may not see';
  if ('machine' in holder) return `${holder.machine}, which is being built on ${holder.placement.host}`;
  const kind = holder.template ? 'template' : holder.type === 'lxc' ? 'container' : 'VM';
  return `${holder.name ? `${kind} ${holder.name}` : `a ${kind}`} on ${holder.host}`;
}

// Trying a billion VMIDs in turn would take an hour. So the pattern's compiled program is asked which leading digits
// can still lead to a match, and only those are followed. The numbers are RE2's own, and a property test checks this
// search against plain matching.

interface Instruction {
  op: number;
  out: number;
  arg: number;
  runes: number[];
  matchRune(rune: number): boolean;
}

interface Program {
  start: number;
  inst: Instruction[];
}

const OP = { alt: 1, altMatch: 2, capture: 3, assert: 4, match: 6, nop: 7, runes: 8, rune: 9, any: 10, anyInLine: 11 };

/** The assertions that hold before, within and after a run of digits: of line, of text and of word boundary. */
const HOLDS = { before: 0x01 | 0x04 | 0x10, within: 0x20, after: 0x02 | 0x08 | 0x10 };
const DIGITS = [...'0123456789'];

/** The numbers from `from` to `to` whose decimal form matches the unanchored pattern, lowest first. */
export function* matchingNumbers(pattern: string, from: number, to: number): Generator<number, void> {
  const program = RE2JS.compile(pattern).re2().prog as Program;

  function* below(prefix: string, length: number): Generator<number, void> {
    if (Number(prefix.padEnd(length, '9')) < from || Number(prefix.padEnd(length, '0')) > to) return;
    if (!canMatch(program, prefix, length)) return;
    if (prefix.length === length) yield Number(prefix);
    else for (const digit of DIGITS) yield* below(prefix + digit, length);
  }

  for (let length = String(from).length; length <= String(to).length; length++) {
    for (const digit of DIGITS.slice(1)) yield* below(digit, length);
  }
}

/** Whether some run of `length` digits that begins with `prefix` matches. */
function canMatch({ start, inst }: Program, prefix: string, length: number): boolean {
  let arrived: number[] = [];
  for (let position = 0; position <= length; position++) {
    const holds = position === 0 ? HOLDS.before : position < length ? HOLDS.within : HOLDS.after;
    const digits = position < prefix.length ? [prefix.charAt(position)] : DIGITS;
    const reached = new Set([start, ...arrived]);
    arrived = [];
    for (const counter of reached) {
      const step = inst[counter] as Instruction;
      if (step.op === OP.match) return true;
      for (const next of withoutInput(step, holds)) reached.add(next);
      if (digits.some((digit) => consumes(step, digit.charCodeAt(0)))) arrived.push(step.out);
    }
  }
  return false;
}

function withoutInput({ op, out, arg }: Instruction, holds: number): number[] {
  if (op === OP.alt || op === OP.altMatch) return [out, arg];
  if (op === OP.assert) return (arg & ~holds) === 0 ? [out] : [];
  return op === OP.capture || op === OP.nop ? [out] : [];
}

function consumes(step: Instruction, rune: number): boolean {
  if (step.op === OP.runes) return step.matchRune(rune);
  return step.op === OP.rune ? step.runes[0] === rune : step.op === OP.any || step.op === OP.anyInLine;
}
