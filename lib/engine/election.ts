import { once } from 'node:events';
import type { Call } from './call.js';
import { currentHandles, detach } from './context.js';
import type { LockEngine, Plan } from './engine.js';
import { LockBusyError, LockLostError, LockStoreError } from '../core/errors.js';
import type { Handle, LockHandle } from './handle.js';
import { maskKey } from '../core/key-mask.js';
import { checkKey } from '../core/keys.js';
import { BUILT_IN_SETTINGS } from './options.js';
import type { LockOptions } from './options.js';

export type ElectionOptions = Pick<LockOptions, 'ttl' | 'store' | 'name'>;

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
    const { settings, link } = engine.plan('elect', options);
    // Other defaults of the module, such as `maxHold` or the local fallback, do not suit a leader.
    const name = `elect:${settings.name ?? maskKey(key)}`;
    this.plan = {
      link,
      settings: { ...BUILT_IN_SETTINGS, ttl: settings.ttl, wait: Infinity, name },
    };

    if (engine.shutdown.electionsStopped) this.stopping.abort();
    engine.elections.add(this);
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
      try {
        await engine.run(engine.createCall(plan, key, undefined, signal), (lock) =>
          this.serve(lock as Handle),
        );
      } catch (error) {
        if (signal.aborted || error instanceof LockLostError) continue;
        if (!(error instanceof LockStoreError || error instanceof LockBusyError)) {
          engine.events.emit('warning', `Lock "${plan.settings.name}" failed`, error);
        }
        this.rest = engine.createCall(plan, key);
        await this.rest.pause(PAUSE_AFTER_FAULT).catch(() => undefined);
      }
    }
    engine.elections.delete(this);
  }

  private async serve(term: Handle): Promise<void> {
    if (this.stopping.signal.aborted) return;
    this.term = term;
    try {
      await this.lead(term);
    } catch (error) {
      // Timers that the callback started must hear that the term is over.
      if (term.signal.aborted) return;
      term.abort(error);
      throw error;
    }
    if (!term.signal.aborted) await once(term.signal, 'abort');
  }
}
