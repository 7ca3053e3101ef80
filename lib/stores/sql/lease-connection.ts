import { setTimeout as sleep } from 'node:timers/promises';
import type { Answer, Claim, Finding, HeldLock, LockState } from '../../contract/store.js';
import type { StoreConnection, StoreContext } from '../../contract/store.js';
import type { Driver } from './connections/driver.js';
import { Database } from './database.js';
import { diagnose } from './diagnose.js';
import type { Dialect } from './dialect.js';
import { Heartbeats } from './heartbeats.js';
import { KeyState } from './key-state.js';
import type { Outcome } from './key-state.js';
import { Ledger } from './ledger.js';
import { LockTable } from './lock-table.js';
import type { Row } from './lock-table.js';
import { PinTable } from './row-lock/pin-table.js';
import type { Settings } from './settings.js';
import { Sweeper } from './sweeper.js';
import { WaitingRoom } from './waiting-room.js';

/** How long the renewal of a handed-over lease waits for a release that makes it needless. */
const BRIEF_HOLD = 20;
const AMPLE_LEASE = 500;

/** Keeps each key's holders and queue in the key's row. No claim occupies a connection. */
export class LeaseConnection implements StoreConnection {
  readonly database: Database;
  readonly pins: PinTable;
  private readonly table: LockTable;
  private readonly heartbeats: Heartbeats;
  private readonly ledger: Ledger;
  private readonly waiting: WaitingRoom;
  private readonly sweeper: Sweeper;
  /** When the lease of each claim that was handed a key ends, until it is renewed. */
  private readonly handedOver = new Map<number, number>();

  constructor(
    private readonly driver: Driver,
    private readonly dialect: Dialect,
    private readonly settings: Settings,
    private readonly context: StoreContext,
  ) {
    const { listener, session, timeout } = context;
    const database = (this.database = new Database(driver, dialect, settings, timeout));
    this.table = new LockTable(database, dialect, settings);
    this.pins = new PinTable(database, dialect, settings.tables, session);
    this.heartbeats = new Heartbeats(database, dialect, settings.tables, context);
    this.sweeper = new Sweeper(database, dialect, settings, [this.pins, this.heartbeats], (text) =>
      listener.warn(text),
    );
    this.ledger = new Ledger(this.table, context, {
      observe: (state, row) => this.waiting.observe(state, row),
      wrote: () => this.sweeper.noteWrite(),
      dropDead: (state) => this.dropDead(state),
    });
    this.waiting = new WaitingRoom(session, {
      look: (key) => this.ledger.submit(key, { reply: () => undefined }),
      passedOver: (claimId) => listener.wake(claimId),
      granted: (claimId, grant, since) => {
        this.handedOver.set(claimId, since + grant.ttl);
        listener.granted(claimId, grant, since);
      },
    });
  }

  /** @param pin Ties a grant to this locked row of the pins table. */
  acquire(claim: Claim, pin?: string): Promise<Answer> {
    const { id } = claim;
    const key = this.rowKey(claim.key);
    let outcome: Outcome;
    let joined = false;
    if (claim.queue) this.waiting.expect(id, key);
    return this.ledger.submit(key, {
      claims: true,
      apply(state) {
        outcome = state.acquire(claim, pin);
        joined ||= outcome === 'joined';
      },
      reply: (state): Answer => {
        if (state.isWaiting(id)) {
          this.waiting.add(id, key);
          if (!joined) void this.heartbeats.beat();
          this.driver.listen?.(this.context.session, this.waiting);
          return { status: 'taken', retryIn: state.retryIn, joined };
        }
        this.waiting.remove(id, key);
        if (typeof outcome === 'object') return { status: 'mismatch', permits: outcome.permits };
        return state.grantOf(id) ?? { status: 'taken', retryIn: state.retryIn };
      },
    });
  }

  async renew({ id, key, tokenSpan }: Claim, ttl: number): Promise<number> {
    // Writes to a row take turns, so this one would delay the next hand-over of a busy key.
    // A claim with spare tokens serves many callers, whose results wait for its renewals.
    const timeLeft = (this.handedOver.get(id) ?? 0) - performance.now();
    if (timeLeft > AMPLE_LEASE && tokenSpan === 1) {
      await sleep(BRIEF_HOLD);
      if (!this.handedOver.has(id)) return 0;
    }
    this.handedOver.delete(id);
    let renewed = false;
    return this.ledger.submit(this.rowKey(key), {
      apply: (state) => (renewed = state.renew(id, ttl)),
      reply: () => (renewed ? ttl : 0),
    });
  }

  release(claim: Claim, linger: number): Promise<boolean> {
    const { id } = claim;
    const key = this.rowKey(claim.key);
    let held = false;
    const forget = () => {
      this.waiting.remove(id, key);
      this.handedOver.delete(id);
    };
    forget();
    return this.ledger.submit(key, {
      apply: (state) => (held = state.release(id, linger) || held),
      // An acquire that was still on its way may have made the claim known again.
      reply: () => (forget(), held),
    });
  }

  forceRelease(key: string): Promise<boolean> {
    let newestToken: number | undefined;
    return this.ledger.submit(this.rowKey(key), {
      apply(state) {
        // A second run must spare those whom the first admitted.
        const limit = (newestToken ??= state.holders.at(-1)?.token ?? 0);
        state.evict(({ token }) => token <= limit);
      },
      reply: () => newestToken !== 0,
    });
  }

  async inspect(key: string): Promise<LockState> {
    return this.describe(await this.table.read(this.rowKey(key)));
  }

  async *list(prefix: string): AsyncIterable<HeldLock> {
    for await (const row of this.table.scan(this.rowKey(prefix))) {
      const state = await this.describe(row);
      const key = Buffer.from(row.key, 'hex').toString().slice(this.settings.prefix.length);
      if (state.holders.length > 0) yield { key, ...state };
    }
  }

  async ping(): Promise<void> {
    await this.database.query('SELECT 1');
  }

  diagnose(): Promise<Finding[]> {
    return diagnose(this.database, this.dialect, this.settings, this.table);
  }

  close(): Promise<void> {
    this.waiting.close();
    this.sweeper.close();
    return this.database.close();
  }

  private async describe(row: Row): Promise<LockState> {
    const state = new KeyState(row, this.context);
    await this.dropDead(state);
    return state.describe();
  }

  private dropDead(state: KeyState): Promise<unknown> | undefined {
    // Our heartbeat also vouches for a waiter whose release got lost, so only we can drop it.
    const { session: me } = this.context;
    state.passOver(({ session, id }) => session === me && !this.waiting.expects(id));
    const holders = this.pins.dropCrashed(state);
    const waiters = this.heartbeats.dropSilent(state);
    return holders && waiters ? Promise.all([holders, waiters]) : (holders ?? waiters);
  }

  /** Hex keeps every byte from every collation, and sorts as the bytes do. */
  private rowKey(key: string): string {
    return Buffer.from(this.settings.prefix + key).toString('hex');
  }
}
