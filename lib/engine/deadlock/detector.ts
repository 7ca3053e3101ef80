import type { Claim, LockState } from '../../contract/store.js';
import type { Wait } from '../call.js';
import type { Handle } from '../ownership/handle.js';
import { task } from '../scheduler.js';
import type { Scheduler } from '../scheduler.js';
import type { StoreSession } from '../transport/store-session.js';
import { awaitedBy, toAnnotation } from './annotation.js';
import type { AwaitedClaim } from './annotation.js';
import { BlockedCall } from './blocked-call.js';
import { WaitGraph, nodeOf } from './wait-graph.js';
import type { Deadlock } from './wait-graph.js';

/** Most waits are over sooner than this, and cost no more than their registration. */
const LOCAL_CHECK_DELAY = 20;
/** The store is asked about calls that have waited this long, and this often. */
const STORE_CHECK_DELAY = 250;
/** A store that loses its data gets its locks back from their holders, but not their annotations. */
const REPUBLISH_INTERVAL = 2000;
/** How many keys a search follows beyond those that this app waits for. */
const MOST_FOREIGN_KEYS = 256;

/**
 * Breaks cycles of calls that wait for each other. Each process publishes what its holders wait
 * for, reads the keys that this leads to, and refuses the victim if that is one of its own calls.
 */
export class DeadlockDetector {
  private readonly blocked = new Set<BlockedCall>();
  private readonly newcomers = new Set<BlockedCall>();
  private readonly published = new Map<Claim, { session: StoreSession; text: string }>();
  private readonly round = task(() => void this.check());
  private state: 'idle' | 'soon' | 'later' | 'checking' | 'stopped' = 'idle';
  private nextStoreCheck = 0;
  private nextRepublish = 0;

  constructor(
    private readonly sessions: ReadonlyMap<string, StoreSession>,
    private readonly scheduler: Scheduler,
    private readonly random: () => number,
  ) {}

  /** Returns the function to call when the wait is over. */
  watch(handle: Handle, waiter: Wait & { readonly claim: Claim }): (() => void) | undefined {
    if (!canAnnotate(handle.call.session)) return undefined;
    const now = this.scheduler.clock.now();
    const call = new BlockedCall(handle, waiter, now, this.random(), this.checkAllSoon);
    this.blocked.add(call);
    this.checkSoon(call);
    return () => {
      this.blocked.delete(call);
      this.newcomers.delete(call);
      // A round with nothing to do would keep the process alive.
      if (this.blocked.size + this.published.size === 0 && this.scheduler.cancel(this.round))
        this.state = 'idle';
    };
  }

  stop(): void {
    this.state = 'stopped';
    this.scheduler.cancel(this.round);
  }

  private checkSoon(call: BlockedCall): void {
    this.newcomers.add(call);
    if (this.state === 'idle' || this.state === 'later') this.schedule();
  }

  private readonly checkAllSoon = (): void => this.blocked.forEach((call) => this.checkSoon(call));

  private schedule(): void {
    if (this.state === 'stopped') return;
    const now = this.scheduler.clock.now();
    if (this.newcomers.size > 0) {
      this.state = 'soon';
      // A check takes time in step with the number of calls, so it is rarer among thousands.
      this.scheduler.set(this.round, now + Math.max(LOCAL_CHECK_DELAY, this.blocked.size / 20));
    } else if (this.blocked.size > 0 || this.published.size > 0) {
      this.state = 'later';
      this.scheduler.set(this.round, now + STORE_CHECK_DELAY);
    } else {
      this.state = 'idle';
    }
  }

  private async check(): Promise<void> {
    this.state = 'checking';
    const now = this.scheduler.clock.now();
    const isUrgent = this.mayBeLocalCycle();
    this.newcomers.clear();
    if (isUrgent || now >= this.nextStoreCheck) {
      this.nextStoreCheck = now + STORE_CHECK_DELAY;
      // A store that fails is reported by its session, and the next round tries again.
      await this.breakDeadlocks(isUrgent ? now : now - STORE_CHECK_DELAY).catch(() => undefined);
    }
    this.schedule();
  }

  /** Whether a newcomer closes a cycle of keys within this app. Only the store can tell for sure. */
  private mayBeLocalCycle(): boolean {
    if (this.newcomers.size === 0) return false;
    const next = new Map<string, Set<string>>();
    for (const call of this.blocked) {
      for (const { call: holder, key } of call.blockedFrames()) {
        const from = nodeOf({ store: holder.store, key });
        next.set(from, (next.get(from) ?? new Set<string>()).add(nodeOf(call.awaited)));
      }
    }
    return [...new Set([...this.newcomers].map(({ awaited }) => nodeOf(awaited)))].some((start) => {
      const reached = new Set(next.get(start));
      for (const name of reached) next.get(name)?.forEach((further) => reached.add(further));
      return reached.has(start);
    });
  }

  private async breakDeadlocks(waitingSince: number): Promise<void> {
    const suspects = await this.findVictims(waitingSince);
    if (suspects.size === 0) return;
    // Keys are read one after another. Claims that are in two readings were all there at one time.
    for (const [call, { evidence, labels }] of await this.findVictims(waitingSince)) {
      if (suspects.get(call)?.evidence === evidence) call.refuse(labels);
    }
  }

  private async findVictims(waitingSince: number): Promise<Map<BlockedCall, Deadlock>> {
    const calls = [...this.blocked].filter(
      (call) => call.since <= waitingSince && call.blockedFrames().length > 0,
    );
    await this.publish(calls);
    const graph = new WaitGraph(await this.read(calls.map(({ awaited }) => awaited)));
    const deadlocks = [...new Set(calls.map(({ awaited }) => nodeOf(awaited)))].map((name) =>
      graph.deadlockAt(name),
    );
    const byVictim = new Map(deadlocks.map((deadlock) => [deadlock?.victim, deadlock]));
    const victims = calls.filter(({ awaited }) => byVictim.has(awaited.claim));
    return new Map(victims.map((call) => [call, byVictim.get(call.awaited.claim)!]));
  }

  /** Brings the annotations of this app's holders up to date. */
  private async publish(calls: readonly BlockedCall[]): Promise<void> {
    const wanted = new Map<Claim, { session: StoreSession; awaited: Set<AwaitedClaim> }>();
    for (const [claim, { session }] of this.published)
      wanted.set(claim, { session, awaited: new Set() });
    for (const call of calls) {
      for (const {
        hold,
        call: { session },
      } of call.blockedFrames()) {
        if (!canAnnotate(session)) continue;
        if (!wanted.has(hold.claim)) wanted.set(hold.claim, { session, awaited: new Set() });
        wanted.get(hold.claim)!.awaited.add(call.awaited);
      }
    }
    const now = this.scheduler.clock.now();
    const republishes = now >= this.nextRepublish;
    if (republishes) this.nextRepublish = now + REPUBLISH_INTERVAL;
    const writes = [...wanted].map(async ([claim, { session, awaited }]) => {
      const text = awaited.size > 0 ? toAnnotation([...awaited]) : '';
      if (!republishes && this.published.get(claim)?.text === text) return;
      if (session.closed || !session.claimants.get(claim.id))
        return void this.published.delete(claim);
      // Until the store has answered, it is not known what it shows.
      this.published.set(claim, { session, text: '?' });
      await session.ask((store) => store.annotate!(claim, text), claim.key);
      if (text) this.published.set(claim, { session, text });
      else this.published.delete(claim);
    });
    await Promise.all(writes);
  }

  /** Reads the keys of `awaited`, then those that their holders wait for, and so on. */
  private async read(awaited: readonly AwaitedClaim[]): Promise<Map<string, LockState>> {
    const states = new Map<string, LockState>();
    const limit = awaited.length + MOST_FOREIGN_KEYS;
    for (let next = awaited; next.length > 0 && states.size < limit;) {
      const unread = new Map(next.map((one) => [nodeOf(one), one]));
      const found = [...unread].map(async ([name, { store, key }]) => {
        const session = this.sessions.get(store);
        if (!session || states.has(name)) return [];
        const state = await session.ask((connection) => connection.inspect(key), key);
        states.set(name, state);
        return state.holders.flatMap(awaitedBy);
      });
      next = (await Promise.all(found)).flat();
    }
    return states;
  }
}

function canAnnotate(session: StoreSession): boolean {
  return !session.closed && session.connect().annotate !== undefined;
}
