import type { LockMode } from 'nestjs-distributed-lock';
import { CallRecord, type Nesting } from './call-record.js';
import type { SimulatedProcess } from './process.js';
import type { LockStep } from './tasks.js';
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
      if (!this.#kept.has(`${mode} ${key}`)) {
        const { ttl } = options;
        // Any call of the scope may be the one that takes the lease, and releases it lazily.
        const lazyRelease = this.world.scenario.features.includes('lazy release') ? 1000 : 0;
        const step: LockStep = {
          do: via,
          keys: [{ key, mode }],
          options: { ttl, wait: 0, lazyRelease },
          steps: [],
        };
        const nesting = {
          ...this.around,
          calls: [...this.around.calls, ...this.kept],
          scope: undefined,
        };
        const record = new CallRecord(this.world, this.process, step, nesting, true);
        this.#kept.set(`${mode} ${key}`, record);
        for (const member of this.members) if (!member.hasSettled) member.addOuter(record);
      }
      // The scope has no part in a call that re-enters a handle inside it.
      const isApart = inner.some((call) => call.has(key));
      const mayGoBack = mode === 'read' && this.members.some((member) => member.wantsToWrite(key));
      return isApart || mayGoBack ? [] : [this.#kept.get(`${mode} ${key}`)!];
    });
  }

  leave(): void {
    this.isOpen = false;
    for (const record of this.kept) record.leave();
  }

  /** The loss needs a cause, but the scope does not say on which key, unless it has only one. */
  settle(wasLost: boolean): void {
    const { kept } = this;
    for (const record of kept) {
      if (wasLost) record.settle(kept.length === 1 ? 'LOCK_LOST' : 'ended');
      else record.settle(record.hasEntered && kept.length === 1 ? 'ok' : 'ended');
    }
  }
}
