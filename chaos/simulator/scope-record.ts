import type { LockLostError, LockMode } from 'nestjs-distributed-lock';
import { CallRecord, type Nesting } from './call-record.js';
import type { SimulatedProcess } from './process.js';
import { ALL_KEYS, type LockStep, spell } from './tasks.js';
import type { World } from './world.js';

/** Records each key that a scope keeps as a call of its own, which the calls inside re-enter. */
export class ScopeRecord {
  isOpen = true;
  /** The calls that were made inside it. */
  readonly members: CallRecord[] = [];
  readonly #kept = new Map<`${LockMode} ${string}`, CallRecord>();

  constructor(
    private readonly world: World,
    private readonly process: SimulatedProcess,
    private readonly around: Nesting,
  ) {}

  get kept(): CallRecord[] {
    return [...this.#kept.values()];
  }

  /** The records that begin to hold when this call does. */
  keep({ do: via, keys, options }: LockStep, { calls }: Nesting): CallRecord[] {
    if (!this.isOpen) return [];
    const inner = calls.filter((call) => ![...this.around.calls, ...this.kept].includes(call));
    return keys.flatMap(({ key, mode }) => {
      // A write gives a kept read lock back.
      if (mode === 'write') this.#kept.get(`read ${key}`)?.leave();
      if (via !== 'withLock' || options.permits) return [];
      if (mode === 'read' && this.#kept.has(`write ${key}`)) return [];
      const record = this.#kept.get(`${mode} ${key}`) ?? this.#begin(key, mode, options.ttl);
      // The scope has no part in a call that re-enters a handle inside it.
      const isApart = inner.some((call) => call.has(key));
      const mayGoBack = mode === 'read' && this.members.some((member) => member.wantsToWrite(key));
      return isApart || mayGoBack ? [] : [record];
    });
  }

  leave(): void {
    this.isOpen = false;
    for (const record of this.kept) record.leave();
  }

  /** A scope names only the first key that it has lost. */
  settle(loss?: LockLostError): void {
    const key = ALL_KEYS.find((one) => spell(one) === loss?.key);
    const lost = key && this.#recordThatLost(key);
    for (const record of this.kept) {
      record.settle(record === lost ? 'LOCK_LOST' : record.hasEntered && !loss ? 'ok' : 'ended');
    }
  }

  /** A key that was lost may be taken again, and that later hold is not the one to blame. */
  #recordThatLost(key: string): CallRecord | undefined {
    const firstLoss = Math.min(...this.members.map((call) => call.lostAt(key)));
    return this.kept.findLast((record) => record.has(key) && record.enteredAt < firstLoss);
  }

  #begin(key: string, mode: LockMode, ttl: number): CallRecord {
    // Any call of the scope may be the one that takes the lease, and releases it lazily.
    const lazyRelease = this.world.scenario.features.includes('lazy release') ? 1000 : 0;
    const options = { ttl, wait: Infinity, lazyRelease };
    const step: LockStep = { do: 'withLock', keys: [{ key, mode }], options, steps: [] };
    const calls = [...this.around.calls, ...this.kept];
    const record = new CallRecord(this.world, this.process, step, { calls });
    this.#kept.set(`${mode} ${key}`, record);
    for (const member of this.members) if (!member.hasSettled) member.addOuter(record);
    return record;
  }
}
