import { once } from 'node:events';
import { LockBusyError, LockLostError, LockStoreError } from '../core/errors.js';
import { maskKey } from '../core/key-mask.js';
import { checkKey } from '../core/keys.js';
import type { Call, Plan } from './call.js';
import { namespaceText } from './create-call.js';
import { detach } from './detach.js';
import type { LockEngine } from './engine.js';
import { BUILT_IN_SETTINGS } from './options.js';
import type { LockOptions } from './options.js';
import { currentHandles } from './ownership/handle.js';
import type { Handle } from './ownership/handle.js';
import type { LockHandle } from './ownership/lock-handle.js';

export type ElectionOptions = Pick<LockOptions, 'ttl' | 'store' | 'name' | 'namespace'>;

export interface Leadership {
  /** Reads the clock, so it is true to the moment. */
  readonly isLeader: boolean;
  /** Aborts the leader's signal, waits for its callback to end, and hands over. */
  stop(): Promise<void>;
}

const PAUSE_AFTER_FAULT = 500;

/** Campaigns for a key until it is stopped. A term lasts until then, or until the lock is lost. */
export class Election implements Leadership {
  private readonly stopping = new AbortController();
  private readonly plan: Plan;
  private readonly ended: Promise<void>;
  private term: Handle | undefined;
  /** Stands for the pause between two campaigns. */
  private rest: Call | undefined;

  constructor(
    private readonly engine: LockEngine,
    private readonly key: string,
    private readonly lead: (lock: LockHandle) => unknown,
    options: ElectionOptions,
  ) {
    checkKey(key);
    const name = `elect:${options.name ?? maskKey(key)}`;
    this.plan = planBackgroundLock(engine, options, { name, wait: Infinity });
    // The key may be too long only with its namespace, and the campaign has nobody to tell.
    engine.createCall(this.plan, key);
    if (!engine.shutdown.addElection(this)) this.stopping.abort();
    this.ended = detach(() => this.campaign());
  }

  get isLeader(): boolean {
    return !this.stopping.signal.aborted && (this.term?.held ?? false);
  }

  stop(): Promise<void> {
    const { term, stopping } = this;
    stopping.abort();
    this.rest?.interrupt(stopping.signal.reason);
    term?.abort(stopping.signal.reason);
    // The callback would wait for its own end.
    return term && currentHandles().includes(term) ? Promise.resolve() : this.ended;
  }

  private async campaign(): Promise<void> {
    const { engine, plan, key } = this;
    const { signal } = this.stopping;
    while (!signal.aborted) {
      let endedWell: unknown;
      try {
        const call = engine.createCall(plan, key, { signal });
        endedWell = await engine.run(call, (lock) => this.serve(lock as Handle));
      } catch (error) {
        // The callback's own errors never get here, so this is the loss of the term.
        endedWell = error instanceof LockLostError && error.result !== false;
        const isExpected = [LockLostError, LockStoreError, LockBusyError].some(
          (kind) => error instanceof kind,
        );
        if (!isExpected && !signal.aborted) this.report(error);
      }
      if (endedWell || signal.aborted) continue;
      this.rest = engine.createCall(plan, key);
      await this.rest.pause(PAUSE_AFTER_FAULT).catch(() => undefined);
    }
    engine.shutdown.removeElection(this);
  }

  /** Resolves `false` if the callback has failed. */
  private async serve(term: Handle): Promise<boolean> {
    if (this.stopping.signal.aborted) return true;
    this.term = term;
    try {
      await this.lead(term);
    } catch (error) {
      if (term.signal.aborted) return true;
      // Timers that the callback started must hear that the term is over.
      term.abort(error);
      this.report(error);
      return false;
    }
    if (!term.signal.aborted) await once(term.signal, 'abort');
    return true;
  }

  private report(error: unknown): void {
    this.engine.events.emit('warning', `Lock "${this.plan.settings.name}" failed`, error);
  }
}

/**
 * Most defaults of the module, such as `maxHold` or the local fallback, do not suit a leader or a
 * scheduled job. Nor does a default namespace that is a function, since no request supplies it.
 */
export function planBackgroundLock(
  engine: LockEngine,
  options: ElectionOptions,
  own: LockOptions,
): Plan {
  const { ttl, store, namespace } = engine.withDefaults('elect', options);
  const given = options.namespace ?? (typeof namespace === 'string' && namespace);
  const fixed = typeof given === 'function' ? namespaceText(given) : given;
  const chosen = { ttl, store, namespace: fixed, ...own };
  return engine.plan('withLock', chosen, BUILT_IN_SETTINGS);
}
