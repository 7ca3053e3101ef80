import { systemClock } from '../../core/clock.js';
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import type { Answer, Claim, Grant, LockStore, StoreConnection } from '../../contract/store.js';
import { PATIENCE, until } from './timing.js';

/** A bare connection: nothing renews, polls or releases unless the case does. */
export class Probe {
  static readonly host = 'probe.example';
  static readonly pid = 4242;

  readonly connection: StoreConnection;
  /** The claims that the store has handed a key to, or has told to ask again. */
  readonly called = new Map<number, { grant: Grant; since: number } | 'wake'>();
  private lastId = 0;
  private closing?: Promise<void>;

  constructor(private readonly store: LockStore) {
    const ignore = () => undefined;
    this.connection = store.connect({
      session: randomBytes(6).toString('hex'),
      host: Probe.host,
      pid: Probe.pid,
      timeout: PATIENCE,
      clock: systemClock,
      listener: {
        granted: (id, grant, since) => this.called.set(id, { grant, since }),
        wake: (id) => this.called.has(id) || this.called.set(id, 'wake'),
        lost: ignore,
        reconnected: ignore,
        warn: ignore,
      },
    });
  }

  claim(key: string, fields: Partial<Claim> = {}): Claim {
    const plain = {
      mode: 'write',
      permits: 1,
      holdAtLeast: 0,
      queue: false,
      tokenSpan: 1,
    } as const;
    return { id: ++this.lastId, key, ttl: 4 * PATIENCE, ...plain, ...fields };
  }

  /** The first answer other than "later". */
  ask(claim: Claim): Promise<Answer> {
    return until('the store grants locks', async () => {
      const answer = await this.connection.acquire(claim);
      return answer.status !== 'later' && answer;
    });
  }

  async take(claim: Claim): Promise<Grant> {
    const answer = await this.ask(claim);
    assert.equal(answer.status, 'granted');
    return answer;
  }

  async isRefused(claim: Claim): Promise<void> {
    assert.equal((await this.ask(claim)).status, 'taken');
  }

  /** What the store sees of a crash: silence, or the end of the session where locks live by it. */
  async die(): Promise<void> {
    if (this.store.capabilities.sessionBound) await this.close();
  }

  close(): Promise<void> {
    return (this.closing ??= this.connection.close());
  }
}
