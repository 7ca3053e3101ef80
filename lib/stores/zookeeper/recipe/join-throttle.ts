import type { Answer, Claim, StoreContext } from '../../../contract/store.js';
import { Deferred } from '../../../core/deferred.js';

/** The joins of one key. */
interface KeyJoins {
  readonly key: string;
  running: number;
  /** Whether the last to finish found the key taken. */
  isTaken: boolean;
  /** In order of arrival. */
  readonly backlog: Set<Backlogged>;
}

interface Backlogged {
  readonly claim: Claim;
  readonly joins: KeyJoins;
  /** It has been given a slot, and woken to use it. */
  isWoken: boolean;
}

interface Unanswered {
  readonly since: number;
  readonly reply: Deferred<Answer>;
  readonly join: () => Promise<Answer>;
}

const MOST_PER_KEY = 64;
const MOST_IN_ALL = 512;
const LATER: Answer = { status: 'later', retryIn: 250 };

/**
 * Limits how many claims make their nodes at once. A connection answers in order, so a burst on one
 * key would otherwise hold up every other key, renewal and heartbeat.
 *
 * The rest wait in a backlog. That is no fault of the store, so while the store answers others, a
 * request that has waited long gets a provisional answer, and its claim is woken in its turn.
 */
export class JoinThrottle {
  private running = 0;
  private readonly keys = new Map<string, KeyJoins>();
  /** Keys with a backlog that waits only for the overall limit. They take turns. */
  private readonly ready = new Set<KeyJoins>();
  private readonly backlogged = new Map<number, Backlogged>();
  /** The oldest request comes first. */
  private readonly unanswered = new Map<Backlogged, Unanswered>();

  constructor(private readonly context: StoreContext) {}

  has(claimId: number): boolean {
    return this.backlogged.has(claimId);
  }

  run(claim: Claim, join: () => Promise<Answer>): Promise<Answer> {
    const known = this.backlogged.get(claim.id);
    if (known?.isWoken) {
      this.backlogged.delete(claim.id);
      // The engine would take `joined` to mean that this key's waiters had lost their places.
      return this.start(known.joins, join).then((answer) =>
        answer.status === 'taken' ? { ...answer, joined: false } : answer,
      );
    }
    if (known) return this.awaitTurn(known, join);

    const joins = this.joinsOf(claim.key);
    if (joins.running < MOST_PER_KEY && this.running < MOST_IN_ALL) {
      this.takeSlot(joins);
      return this.start(joins, join);
    }
    const entry = { claim, joins, isWoken: false };
    this.backlogged.set(claim.id, entry);
    joins.backlog.add(entry);
    this.review(joins);
    return this.awaitTurn(entry, join);
  }

  cancel(claimId: number): void {
    const entry = this.backlogged.get(claimId);
    if (!entry) return;
    this.backlogged.delete(claimId);
    if (entry.isWoken) return this.freeSlot(entry.joins);
    this.takeRequest(entry)?.reply.resolve(LATER);
    entry.joins.backlog.delete(entry);
    this.review(entry.joins);
  }

  private joinsOf(key: string): KeyJoins {
    let joins = this.keys.get(key);
    if (!joins)
      this.keys.set(key, (joins = { key, running: 0, isTaken: false, backlog: new Set() }));
    return joins;
  }

  private awaitTurn(entry: Backlogged, join: () => Promise<Answer>): Promise<Answer> {
    const since = this.context.clock.now();
    const request = this.unanswered.get(entry) ?? { since, reply: new Deferred<Answer>(), join };
    this.unanswered.set(entry, request);
    return request.reply.promise;
  }

  private takeRequest(entry: Backlogged): Unanswered | undefined {
    const request = this.unanswered.get(entry);
    this.unanswered.delete(entry);
    return request;
  }

  private async start(joins: KeyJoins, join: () => Promise<Answer>): Promise<Answer> {
    try {
      const answer = await join();
      joins.isTaken = answer.status === 'taken';
      if (this.unanswered.size > 0) this.answerProvisionally();
      return answer;
    } finally {
      this.freeSlot(joins);
    }
  }

  private answerProvisionally(): void {
    const { clock, timeout } = this.context;
    const overdue = clock.now() - timeout / 8;
    for (const [entry, { since, reply }] of this.unanswered) {
      if (since > overdue) return;
      this.unanswered.delete(entry);
      reply.resolve(entry.claim.queue && entry.joins.isTaken ? { status: 'taken' } : LATER);
    }
  }

  private takeSlot(joins: KeyJoins): void {
    this.running++;
    joins.running++;
  }

  private freeSlot(joins: KeyJoins): void {
    this.running--;
    joins.running--;
    this.review(joins);
    for (const next of this.ready) {
      if (this.running >= MOST_IN_ALL) return;
      this.admit(next);
    }
  }

  private admit(joins: KeyJoins): void {
    const entry = joins.backlog.values().next().value as Backlogged;
    joins.backlog.delete(entry);
    this.takeSlot(joins);
    this.ready.delete(joins);
    this.review(joins);

    const request = this.takeRequest(entry);
    if (request) {
      this.backlogged.delete(entry.claim.id);
      request.reply.resolve(this.start(joins, request.join));
    } else {
      entry.isWoken = true;
      this.context.listener.wake(entry.claim.id);
    }
  }

  /** Keeps `ready` and `keys` in step with a key's counts. */
  private review(joins: KeyJoins): void {
    if (joins.backlog.size > 0 && joins.running < MOST_PER_KEY) this.ready.add(joins);
    else this.ready.delete(joins);
    if (joins.backlog.size === 0 && joins.running === 0) this.keys.delete(joins.key);
  }
}
