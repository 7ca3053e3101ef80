import { setTimeout as sleep } from 'node:timers/promises';
import { SqlFault } from './database.js';
import type { RowChange } from './dialect.js';
import { KeyState } from './key-state.js';
import type { Identity } from './key-state.js';
import { LONGEST_RESERVATION } from './lock-table.js';
import type { LockTable, Row } from './lock-table.js';

/** A step in a key's state. It runs again after a lost race, perhaps on a state that includes it. */
export interface Operation<Reply> {
  apply?(state: KeyState): void;
  /** Reads the reply from the state that was stored. */
  reply(state: KeyState): Reply;
  /** The claim that this takes or renews, and which is therefore going to be released. */
  readonly holds?: number;
  /** The claim that this releases, with no linger. */
  readonly frees?: number;
}

export interface LedgerHooks {
  /** The state as it is stored. Its leases count from `row.sentAt`. */
  observe(state: KeyState, row: Row): void;
  wrote(): void;
  /** Overlooks the holders that have crashed, if any may have. */
  dropCrashed(state: KeyState): Promise<void> | undefined;
}

interface Request {
  readonly operation: Operation<unknown>;
  readonly resolve: (reply: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** A row that we wrote for its only claim. */
interface SoleHold {
  readonly claimId: number;
  readonly row: Row;
  readonly validUntil: number;
}

/** Losing this many races in a row means that faster processes keep the key's row busy. */
const RACES_BEFORE_RESERVING = 4;

/** Changes each key by compare-and-set, in rounds that carry all of its pending operations. */
export class Ledger {
  private readonly pending = new Map<string, Request[]>();
  private readonly soleHolds = new Map<string, SoleHold>();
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
        this.rememberSoleHold(round, state, row);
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
    let row = this.recallSoleHold(key, round) ?? (await this.table.read(key));
    let reservation: string | undefined;

    for (let lostRaces = 0; ;) {
      const state = new KeyState(row, this.me);
      const probe = this.hooks.dropCrashed(state);
      if (probe) await probe;
      state.admitWaiters();
      for (const { operation } of round) operation.apply?.(state);
      // A new version makes sure that a write in doubt fails, should it still arrive.
      if (!state.changed && !this.inDoubt.has(key)) return { state, row };

      let attempt: Row | undefined;
      if (row.reserved && row.version !== reservation) {
        await sleep(1 + 3 * Math.random());
      } else {
        const change = this.changeOf(state, row);
        attempt = { ...row, version: change.version, state: change.state, reserved: false };
        if (await this.write(change, round)) return { state, row: attempt };
        lostRaces++;
      }
      if (performance.now() > deadline) {
        throw new SqlFault('contention', `A key's row was too busy for ${this.me.timeout} ms`);
      }
      if (lostRaces >= RACES_BEFORE_RESERVING) {
        const length = Math.min(LONGEST_RESERVATION, 20 + 2 * (performance.now() - row.sentAt));
        await this.table.reserve(key, (reservation = this.nextVersion()), length);
      }

      const arrived = queue.length;
      row = await this.table.read(key);
      if (row.version === attempt?.version) return { state, row: attempt };
      // Only these precede the reading of the clock that their leases would count from.
      for (const request of queue.splice(0, arrived)) round.push(request);
    }
  }

  private changeOf(state: KeyState, { key, version, now, floor }: Row): RowChange {
    return {
      key,
      expected: version,
      version: this.nextVersion(),
      state: state.encode(),
      expiresAt: state.expiresAt,
      highestFloor: Math.max(floor, now),
      calls: state.calls,
    };
  }

  private async write(change: RowChange, round: Request[]): Promise<boolean> {
    try {
      const written = await this.table.write(change);
      if (written) this.inDoubt.delete(change.key);
      this.hooks.wrote();
      return written;
    } catch (error) {
      if (round.some(({ operation }) => operation.holds !== undefined)) {
        this.inDoubt.add(change.key);
      }
      throw error;
    }
  }

  private rememberSoleHold(round: Request[], state: KeyState, row: Row): void {
    const claimId = round.at(-1)?.operation.holds;
    if (claimId === undefined || state.holders.length + state.waiters.length !== 1) return;
    const grant = state.grantOf(claimId);
    if (grant) this.soleHolds.set(row.key, { claimId, row, validUntil: row.sentAt + grant.ttl });
  }

  /** An uncontended release needs neither a read nor the clock: the row is as we left it. */
  private recallSoleHold(key: string, round: Request[]): Row | undefined {
    const hold = this.soleHolds.get(key);
    if (!hold) return undefined;
    this.soleHolds.delete(key);
    const isRelease = round.length === 1 && round[0]?.operation.frees === hold.claimId;
    return isRelease && performance.now() < hold.validUntil ? hold.row : undefined;
  }

  private nextVersion(): string {
    return this.me.session + (++this.lastVersion).toString(36);
  }
}
