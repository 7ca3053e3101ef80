import { setTimeout as sleep } from 'node:timers/promises';
import { SqlFault } from './database.js';
import { KeyState } from './key-state.js';
import type { Identity } from './key-state.js';
import { LONGEST_RESERVATION } from './lock-table.js';
import type { LockTable, Row } from './lock-table.js';

/** A step in a key's state. It runs again after a lost race, perhaps on a state that includes it. */
export interface Operation<Reply> {
  apply?(state: KeyState): void;
  /** Reads the reply from the state that was stored. */
  reply(state: KeyState): Reply;
  /** Whether this may add a claim, which a release is then going to end. */
  readonly claims?: boolean;
}

export interface LedgerHooks {
  /** The state as it is stored. Its leases count from `row.sentAt`. */
  observe(state: KeyState, row: Row): void;
  wrote(): void;
  /** Drops the holders and waiters that are gone. Gives a promise only if it has to ask. */
  dropDead(state: KeyState): Promise<unknown> | undefined;
}

interface Request {
  readonly operation: Operation<unknown>;
  readonly resolve: (reply: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** The state that follows from a row, and the version to store it under. */
interface Attempt {
  readonly state: KeyState;
  readonly row: Row;
  readonly version: string;
}

/** Losing this many races in a row means that faster processes keep the key's row busy. */
const RACES_BEFORE_RESERVING = 4;

/** Changes each key by compare-and-set, in rounds that carry all of its pending operations. */
export class Ledger {
  private readonly pending = new Map<string, Request[]>();
  /** Keys with a write that failed here, but that the server may yet apply. */
  private readonly inDoubt = new Set<string>();
  private lastVersion = 0;

  constructor(
    private readonly table: LockTable,
    private readonly me: Identity & { readonly timeout: number },
    private readonly hooks: LedgerHooks,
  ) {}

  submit<Reply>(key: string, operation: Operation<Reply>): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const request = { operation, resolve, reject } as Request;
      const queue = this.pending.get(key);
      if (queue) queue.push(request);
      else void this.serve(key, [request]);
    });
  }

  private async serve(key: string, queue: Request[]): Promise<void> {
    this.pending.set(key, queue);
    while (queue.length > 0) {
      const round = queue.splice(0);
      try {
        const { state, row } = await this.commit(key, round, queue);
        for (const { operation, resolve } of round) resolve(operation.reply(state));
        this.hooks.observe(state, row);
      } catch (error) {
        for (const { reject } of round) reject(error);
      }
    }
    this.pending.delete(key);
  }

  /** Resolves once the round is stored. Operations in `queue` join it when it has to read again. */
  private async commit(key: string, round: Request[], queue: Request[]) {
    const deadline = performance.now() + this.me.timeout;
    let row = await this.table.read(key);
    let reservation: string | undefined;

    for (let lostRaces = 0; ;) {
      const state = new KeyState(row, this.me);
      const probe = this.hooks.dropDead(state);
      if (probe) await probe;
      state.admitWaiters();
      for (const { operation } of round) operation.apply?.(state);
      // A new version makes sure that a write in doubt fails, should it still arrive.
      if (!state.changed && !this.inDoubt.has(key)) return { state, row };

      const attempt = { state, row, version: this.nextVersion() };
      if (row.reserved && row.version !== reservation) await sleep(1 + 3 * Math.random());
      else if (await this.write(attempt, round)) return attempt;
      else lostRaces++;

      if (performance.now() > deadline) {
        throw new SqlFault('contention', `A key's row was too busy for ${this.me.timeout} ms`);
      }
      if (lostRaces >= RACES_BEFORE_RESERVING) {
        const length = Math.min(LONGEST_RESERVATION, 20 + 2 * (performance.now() - row.sentAt));
        await this.table.reserve(key, (reservation = this.nextVersion()), length);
      }

      const arrived = queue.length;
      row = await this.table.read(key);
      if (row.version === attempt.version) return attempt;
      // Only these precede the reading of the clock that their leases would count from.
      for (const request of queue.splice(0, arrived)) round.push(request);
    }
  }

  private async write({ state, row, version }: Attempt, round: Request[]): Promise<boolean> {
    const { key } = row;
    try {
      const written = await this.table.write({
        key,
        expected: row.version,
        version,
        state: state.encode(),
        expiresAt: state.expiresAt,
        highestFloor: Math.max(row.floor, row.now),
        calls: state.calls,
      });
      if (written) this.inDoubt.delete(key);
      this.hooks.wrote();
      return written;
    } catch (error) {
      if (round.some(({ operation }) => operation.claims)) {
        this.inDoubt.add(key);
      }
      throw error;
    }
  }

  private nextVersion(): string {
    return this.me.session + (++this.lastVersion).toString(36);
  }
}
