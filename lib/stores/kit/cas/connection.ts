import { TRANSFER_IN_DOUBT } from '../../../contract/store.js';
import type { Answer, Claim, Finding, Grant, HeldLock, Later } from '../../../contract/store.js';
import type { LockState, StoreConnection, StoreContext } from '../../../contract/store.js';
import { LockUsageError } from '../../../core/errors.js';
import { LOCK_RECORDS } from './backend.js';
import type { CasBackend } from './backend.js';
import { Backlog, readBacklogs } from './backlog.js';
import { claimName } from './entries.js';
import type { Entry, Owner, Waiter } from './entries.js';
import { GrantWatcher } from './grant-watcher.js';
import { Liveness } from './liveness.js';
import { LocalQueue } from './local-queue.js';
import { Records } from './records.js';
import { Recovery } from './recovery.js';
import type { Reading } from './recovery.js';
import { StoredState } from './stored-state.js';
import { Updater } from './updater.js';

/** Every change rewrites a key's holders, so these bound the bytes written for a grant. */
const MOST_HOLDERS = 10_000;
const LARGEST_RECORD = 2 ** 20;
/** Of one connection on one key. */
const MOST_WAITERS = 100_000;

/** A whole store connection, with every kind of lock, over a back end's compare-and-set. */
export class CasConnection implements StoreConnection {
  private readonly records: Records;
  private readonly recovery: Recovery;
  private readonly liveness: Liveness;
  private readonly updater: Updater;
  private readonly watcher: GrantWatcher;
  private readonly queues = new Map<string, LocalQueue>();
  /** The key of each claim that waits. */
  private readonly waiting = new Map<number, string>();
  /** The token of each claim that holds, to reclaim it with. */
  private readonly tokens = new Map<number, number>();
  private lastQueue = 0;

  /** @param grace How many ms holders have to reclaim their locks after a loss of data. */
  constructor(
    private readonly backend: CasBackend,
    private readonly context: StoreContext,
    grace: number,
  ) {
    const random = seededRandom(context.session);
    const hasHolders = () => context.renewsOnly === true || this.tokens.size > 0;
    this.records = new Records(backend, context);
    this.recovery = new Recovery(this.records, context, grace, hasHolders);
    this.liveness = new Liveness(backend, context);
    this.updater = new Updater(this.records, this.recovery, context, {
      decode: (reading) => this.decode(reading),
      dropDead: (state) => this.liveness.dropDead(state),
      admit: (key, state) => this.admit(key, state),
      observe: (key, state, sentAt) => this.observe(key, state, sentAt),
      random,
    });
    this.watcher = new GrantWatcher(context, {
      refresh: (key) => this.updater.submit(key, { apply: () => undefined }),
      keyOf: (claimId) => this.waiting.get(claimId),
      random,
    });
  }

  /** @param pin Ends the hold as soon as the back end's `isPinned` denies this. */
  async acquire(claim: Claim, pin?: string): Promise<Answer> {
    const { id, key } = claim;
    if (this.waiting.has(id)) void this.liveness.beat();
    this.queues.get(key)?.noteRequest();
    let joined = false;
    const answer = await this.updater.submit<Answer | undefined>(key, {
      mayQueue: claim.queue && !this.waiting.has(id),
      apply: (state) => {
        const queue = this.queues.get(key);
        queue?.noteRequest();
        if (!state.holderOf(this.context, id)) {
          if (queue?.has(id)) return state.refusal(joined);
          if (isFull(state, queue)) return undefined;
        }
        const { changed } = state;
        const answer = state.acquire(this.context, claim, pin);
        const waiter = state.waiters.get(claimName(this.context, id));
        if (!waiter) return answer;
        joined = this.enqueue(key, waiter);
        // The queue decides, since one that joins a backlog needs no write.
        state.changed = changed;
        return answer;
      },
      stored: (answer) => answer?.status === 'granted' && this.noteGrant(key, id, answer),
    });
    if (answer) return answer;
    const limits = `${MOST_HOLDERS} holders, ${MOST_WAITERS} waiters in a process, and 1 MiB`;
    throw new LockUsageError(`A key is at the limit of its store, which is ${limits}`, key);
  }

  async renew(claim: Claim, ttl: number, token: number | undefined): Promise<number> {
    const holds = await this.updater.submit(claim.key, {
      apply: (state) => this.reclaim(state, claim, token).renew(this.context, claim.id, ttl),
    });
    if (holds) this.recovery.watch(ttl);
    return holds ? ttl : 0;
  }

  async release(claim: Claim, linger: number): Promise<boolean> {
    const { id, key } = claim;
    try {
      return await this.updater.submit<boolean>(key, {
        apply: (state, earlier = false) => {
          this.dequeue(key, id, false);
          const wasEvicted = (this.tokens.get(id) ?? Infinity) <= state.evicted;
          const held = this.reclaim(state, claim).release(this.context, id, linger);
          return held || (earlier && !wasEvicted);
        },
        stored: () => this.tokens.delete(id),
      });
    } catch (error) {
      // Our heartbeat would keep the waiter alive. The next change to the key drops it.
      this.dequeue(key, id, false);
      this.tokens.delete(id);
      this.dropIfEmpty(key);
      throw error;
    }
  }

  async transfer(claim: Claim, ticket: string, ttl: number): Promise<boolean> {
    let mayHaveMoved = false;
    const hasMoved = await this.updater.submit<boolean>(claim.key, {
      apply: (state, earlier = false) => {
        mayHaveMoved = earlier;
        return this.reclaim(state, claim).transfer(this.context, claim.id, ticket, ttl);
      },
      stored: () => this.tokens.delete(claim.id),
    });
    if (mayHaveMoved && !hasMoved) throw new Error(TRANSFER_IN_DOUBT);
    return hasMoved;
  }

  adopt(claim: Claim, ticket: string): Promise<Grant | Later | undefined> {
    const { id, key } = claim;
    return this.updater.submit<Grant | Later | undefined>(key, {
      // The ticket may have been used in what was lost, by someone who has yet to reclaim.
      apply: (state) =>
        state.inGrace && !state.holderOf(this.context, id)
          ? state.postponeAdoption(ticket)
          : state.adopt(this.context, claim, ticket),
      stored: (outcome) => outcome?.status === 'granted' && this.noteGrant(key, id, outcome),
    });
  }

  annotate({ id, key }: Claim, text: string): Promise<void> {
    return this.updater.submit(key, {
      apply: (state) => state.annotate(this.context, id, state.size < LARGEST_RECORD ? text : ''),
    });
  }

  async forceRelease(key: string): Promise<boolean> {
    const newestEvicted = await this.updater.submit<number>(key, {
      // A second run must spare those whom the first admitted.
      apply: (state, earlier) =>
        state.evict(earlier || undefined).length > 0 ? state.evicted : (earlier ?? 0),
    });
    return newestEvicted > 0;
  }

  async inspect(key: string): Promise<LockState> {
    return (await this.describe([LOCK_RECORDS + key]))[0] as LockState;
  }

  async *list(prefix: string): AsyncIterable<HeldLock> {
    for await (const keys of this.backend.scan(LOCK_RECORDS + prefix)) {
      const states = keys.length > 0 ? await this.describe(keys) : [];
      for (const [index, state] of states.entries()) {
        const key = (keys[index] as string).slice(LOCK_RECORDS.length);
        if (state.holders.length > 0) yield { key, ...state };
      }
    }
  }

  async ping(): Promise<void> {
    await (this.backend.ping?.() ?? this.backend.read([LOCK_RECORDS]));
  }

  async diagnose(): Promise<Finding[]> {
    return (await this.backend.diagnose?.()) ?? [];
  }

  async close(): Promise<void> {
    this.watcher.close();
    this.recovery.close();
    this.liveness.close();
    this.records.close();
    await this.backend.close();
  }

  /** Writes nothing, not even an epoch. */
  private async describe(keys: readonly string[]): Promise<LockState[]> {
    const { now, records } = await this.records.read(keys);
    const describeOne = async (record: Reading['record']) => {
      const state = this.decode({ record, now, floor: 0, graceUntil: 0 });
      await this.liveness.dropDead(state);
      await readBacklogs(state, this.records);
      return state.describe(this.records.leadOf(record?.version, now));
    };
    return Promise.all(records.map(describeOne));
  }

  private decode({
    record,
    now,
    floor,
    graceUntil,
  }: Omit<Reading, 'sentAt' | 'start'>): StoredState {
    const moment = { now, floor, graceUntil, mostHolders: MOST_HOLDERS, isPresent: this.isOurs };
    return new StoredState(record?.value, moment);
  }

  private admit(key: string, state: StoredState): Entry[] {
    const queue = this.queues.get(key);
    const admitted: Entry[] = [];
    // A release that failed may have left a waiter behind.
    if (!queue) state.removeWaiters(({ owner }) => this.isOurs(owner));
    const list = () => queue?.listIn(state, this.backend.heartbeats !== undefined);
    list();
    for (let next; (next = state.admit()).length > 0; list()) admitted.push(...next);
    const { dueBacklog } = state;
    if (dueBacklog) admitted.push(dueBacklog);
    return admitted.filter(({ owner }) => !this.isOurs(owner));
  }

  private observe(key: string, state: StoredState, sentAt: number): void {
    this.recovery.noteToken(state.token);
    const queue = this.queues.get(key);
    if (!queue) return;
    for (const holder of queue.admittedIn(state)) {
      const grant = state.grantOf(holder);
      this.noteGrant(key, holder.id, grant);
      this.context.listener.granted(holder.id, grant, sentAt);
    }
    queue.publish();
    if (this.dropIfEmpty(key)) return;
    this.watcher.observe(key, state);
    this.backend.subscribe?.(this.watcher);
  }

  /** The place is kept even if this write loses its race: the next one lists it again. */
  private enqueue(key: string, waiter: Waiter): true {
    const { context, records } = this;
    const queue =
      this.queues.get(key) ??
      new LocalQueue(context, new Backlog(++this.lastQueue, records, context));
    queue.add(waiter);
    queue.noteRequest();
    this.queues.set(key, queue);
    this.waiting.set(waiter.id, key);
    return true;
  }

  private dequeue(key: string, id: number, wasServed: boolean): void {
    if (this.waiting.delete(id)) this.queues.get(key)?.remove(id, wasServed);
  }

  private dropIfEmpty(key: string): boolean {
    if (this.queues.get(key)?.size !== 0) return false;
    this.queues.delete(key);
    this.watcher.forget(key);
    return true;
  }

  private noteGrant(key: string, id: number, { token, ttl }: Grant): void {
    this.dequeue(key, id, true);
    this.tokens.set(id, token as number);
    this.recovery.watch(ttl);
  }

  private reclaim(state: StoredState, claim: Claim, token = this.tokens.get(claim.id)) {
    if (token !== undefined) state.reclaim(this.context, claim, token);
    return state;
  }

  /** A connection that only renews has no waiters: those of its session are another's. */
  private readonly isOurs = ({ session }: Owner): boolean =>
    session === this.context.session && !this.context.renewsOnly;
}

function isFull(state: StoredState, queue: LocalQueue | undefined): boolean {
  const hasRoom = state.holders.size < MOST_HOLDERS && state.size < LARGEST_RECORD;
  return !hasRoom || (queue?.size ?? 0) >= MOST_WAITERS;
}

/** Jitter that differs between connections, and is the same when a simulation is replayed. */
function seededRandom(session: string): () => number {
  const modulus = 2 ** 31 - 1;
  let seed = (Number.parseInt(session, 16) % (modulus - 1)) + 1 || 1;
  return () => (seed = (seed * 48_271) % modulus) / modulus;
}
