import type { LockHandle } from 'nestjs-distributed-lock';
import type { CallEvent } from '../history.js';
import type { SimulatedProcess } from './process.js';
import type { ScopeRecord } from './scope-record.js';
import { type LockStep, spell } from './tasks.js';
import { NOBODY, type World } from './world.js';

/** The calls and the scope around a step. */
export interface Nesting {
  readonly calls: readonly CallRecord[];
  readonly scope?: ScopeRecord;
}

export const OUTSIDE: Nesting = { calls: [] };

/** Writes one call's events into the history. */
export class CallRecord {
  readonly id: string;
  readonly inside: Nesting;
  /** It has begun to transfer its lock. */
  isPassedOn = false;
  enteredAt = Infinity;
  hasSettled = false;
  #lostAt = Infinity;
  readonly #event: CallEvent;
  /** The records of what its scope keeps for it. */
  readonly #kept: CallRecord[];
  readonly #outer: CallRecord[];
  #tokens: [key: string, token: number][] = [];
  #isDegraded = false;
  #hasLeft = false;
  #hasNested = false;

  constructor(
    private readonly world: World,
    private readonly process: SimulatedProcess,
    private readonly step: LockStep,
    private readonly nesting: Nesting,
  ) {
    for (const outer of nesting.calls) outer.#hasNested = true;
    this.id = world.nextId(process.pid);
    this.#kept = nesting.scope?.keep(step, nesting) ?? [];
    this.#outer = [...new Set([...nesting.calls, ...(nesting.scope?.kept ?? [])])];
    this.inside = { ...nesting, calls: [...this.#outer, this] };
    this.#event = {
      type: 'call',
      id: this.id,
      pid: process.pid,
      at: process.clock.trueTime,
      ...termsOf(step),
      within: this.#outer.map(({ id }) => id),
    };
    // Nested calls wait for their turns without a limit.
    if (this.#outer.length > 0 || nesting.scope) this.#event.longestWait = undefined;
    world.record(this.#event, process);
    nesting.scope?.members.push(this);
  }

  /** A call that began beside this one has made their scope keep a key. */
  addOuter(outer: CallRecord): void {
    this.#outer.push(outer);
    this.#event.within!.push(outer.id);
  }

  wantsToWrite(key: string): boolean {
    return !this.hasSettled && this.has(key) && !this.#event.reads!.includes(key);
  }

  has(key: string): boolean {
    return this.#event.keys.includes(key);
  }

  get hasEntered(): boolean {
    return this.enteredAt < Infinity;
  }

  /** When it was told of a loss, if it had this key. */
  lostAt(key: string): number {
    return this.has(key) ? this.#lostAt : Infinity;
  }

  get mayDeadlock(): boolean {
    return this.#event.within!.length > 0 || this.#event.keys.length > 1;
  }

  enter(lock: LockHandle): void {
    const { id, world, process } = this;
    for (const kept of this.#kept) if (!kept.hasEntered && !kept.#hasLeft) kept.enter(lock);
    this.enteredAt = process.clock.trueTime;
    this.#isDegraded = lock.degraded;
    world.record({ type: 'enter', id, at: process.clock.tick(), degraded: lock.degraded }, process);
    // Read after the time of entry, so that this time lies within the lease of every writer.
    if (lock.degraded || !lock.held || this.step.options.permits) return;
    this.#tokens = this.step.keys
      .filter(({ key, mode }) => mode === 'write' && !this.#outer.some((call) => call.has(key)))
      .map(({ key }) => [key, lock.tokens[spell(key)]!]);
    this.#write();
  }

  leave(): void {
    if (this.#hasLeft) return;
    this.#hasLeft = true;
    if (!this.hasEntered) return;
    // With no look at the lock: only the token protects the resource from this write.
    this.#write();
    this.world.record({ type: 'leave', id: this.id, at: this.process.clock.tick() }, this.process);
  }

  settle(outcome: string, detail?: string): void {
    const { id, process, world, nesting } = this;
    const { holdAtLeast } = this.step.options;
    this.hasSettled = true;
    if (outcome === 'LOCK_LOST') this.#lostAt = process.clock.trueTime;
    // `onBusy` does not say why it is called.
    if (outcome === 'LOCK_BUSY' && !detail && this.mayDeadlock) outcome = 'ended';
    world.record({ type: 'settle', id, at: process.clock.trueTime, outcome, detail }, process);
    // Nested calls may outlive it, and then hold beside the reservation.
    const isOwn =
      !this.#hasNested && nesting.calls.length === 0 && !this.#isDegraded && !this.isPassedOn;
    if (outcome === 'ok' && holdAtLeast && isOwn)
      this.reserve(this.#event.at + 0.98 * holdAtLeast, holdAtLeast);
  }

  /** Records that its keys stay taken from now `until` then, in nobody's hands. */
  reserve(until: number, linger: number): { end(at: number): void } {
    const { world, process } = this;
    const id = world.nextId(NOBODY);
    const at = process.clock.tick();
    const leave = { type: 'leave' as const, id, at: until };
    const owner = { id, pid: NOBODY, kind: 'reservation', unattended: true };
    world.record({ ...this.#event, ...owner, longestWait: undefined, linger }, process);
    world.record({ type: 'enter', id, at }, process);
    world.record(leave, process);
    world.record({ type: 'settle', id, at, outcome: 'ok' }, process);
    return { end: (time) => void (leave.at = Math.min(leave.at, time)) };
  }

  #write(): void {
    for (const [key, token] of this.#tokens) {
      this.world.record({ type: 'write', id: this.id, key, token }, this.process);
    }
  }
}

/** What a step's options promise. The margins are for clocks that run at different rates. */
function termsOf({ do: kind, keys, options, steps, transfer }: LockStep) {
  const { ttl, wait, permits, weight, reentrant, renew, retry, onStoreDown } = options;
  const { maxHold = Infinity, holdAtLeast = 0, lazyRelease = 0 } = options;
  const { attempts = 0, delay = 0 } = retry ?? {};
  const ttls = [ttl, ...steps.flatMap((step) => (step.do === 'extend' ? [step.ttl] : []))];
  // Work may start with two thirds of a fixed lease left.
  const fixedHold = renew === false ? (2 * Math.min(...ttls)) / 3 : Infinity;
  return {
    kind,
    keys: keys.map(({ key }) => key),
    reads: keys.filter(({ mode }) => mode === 'read').map(({ key }) => key),
    permits,
    weight,
    reentrant,
    ttl: Math.min(...ttls),
    extendedTtl: Math.max(...ttls),
    wait: 0.99 * wait,
    longestWait: 1.01 * (attempts + 1) * ((onStoreDown === 'local' ? 2 : 1) * wait + 2 * delay),
    holdLimit: 0.98 * Math.min(maxHold, fixedHold),
    linger: 1.01 * Math.max(holdAtLeast, Number(lazyRelease), transfer?.ttl ?? 0),
  };
}
