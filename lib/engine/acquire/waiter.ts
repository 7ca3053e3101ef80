import type { Answer, Claim, Grant, StoreConnection, Taken } from '../../contract/store.js';
import { Deferred } from '../../core/deferred.js';
import type { Receiver } from '../../core/deferred.js';
import type { Call, Wait } from '../call.js';
import type { Hold } from '../lease/hold.js';
import { Lease } from '../lease/lease.js';
import { mayShareLease } from '../lease/shared-lease.js';
import { freshUntil } from '../lease/timing.js';
import { UNSCHEDULED } from '../scheduler.js';
import type { Task } from '../scheduler.js';
import { digestOf } from '../ticket.js';
import type { StoreRequest } from '../transport/request.js';
import type { Claimant } from '../transport/store-session.js';
import type { LeaseSource } from './lease-source.js';
import { startRun } from './run.js';
import type { QueuedWaiter } from './wait-queues.js';

/** docs/architecture.md draws these. The call's deadline applies only while it is `queued`. */
type WaiterState = 'asking' | 'queued' | 'done';

export interface WaitOptions {
  /** Asks for a lease of its own with this many tokens, so the result is always a `Lease`. */
  readonly tokenSpan?: number;
  /** Makes it a single try: called instead of `reject` when the key is taken. */
  readonly onTaken?: () => void;
  /** Called when it joins the queue. The result is called when it leaves. */
  readonly onQueued?: (waiter: Waiter) => (() => void) | undefined;
}

/** Grants that come too late to start work on are asked for again at least this often. */
const STALE_GRANT_TRIES = 3;
const PLAIN: WaitOptions = {};

/** Asks the store for `key`, and waits for it until the call's deadline. */
export function takeHold(
  source: LeaseSource,
  call: Call,
  key: string,
  options = PLAIN,
  now?: number,
): Promise<Hold> {
  const hold = new Deferred<Hold>();
  new Waiter(source, call, key, hold, options, now).start();
  return hold.promise;
}

/** A claim from its first request until it becomes a lease or is given up. */
export class Waiter implements Claimant, QueuedWaiter, StoreRequest<Answer>, Wait, Task {
  dueAt = 0;
  heapIndex = UNSCHEDULED;
  readonly claim: Claim;
  private state: WaiterState = 'asking';
  private sentAt: number | undefined;
  /** Something has happened since the request in flight was sent. */
  private askAgain = false;
  private woken = false;
  private staleGrants = 0;
  private onDequeued: (() => void) | undefined;

  /** @param outcome Told once, from `start` on. */
  constructor(
    private readonly source: LeaseSource,
    readonly call: Call,
    readonly key: string,
    private readonly outcome: Receiver<Hold>,
    private readonly options: WaitOptions,
    private readonly createdAt = source.session.clock.now(),
  ) {
    const { session } = source;
    const { settings, details } = call;
    const { mode, permits, weight = 1 } = call.accessTo(key);
    const isPlain = mode === 'write' && call.keys.length === 1 && !options.tokenSpan;
    this.claim = {
      id: session.claimants.nextId(),
      key,
      mode,
      permits,
      weight,
      ttl: Math.max(settings.ttl, settings.holdAtLeast),
      holdAtLeast: settings.holdAtLeast,
      queue: !options.onTaken && call.mayWait(this.createdAt),
      tokenSpan: options.tokenSpan ?? 1,
      note: details.note,
      acceptsRun: isPlain && !source.degraded && mayShareLease(settings, details.note),
    };
  }

  start(): void {
    const { call, source, key } = this;
    if (call.interruption) return this.outcome.reject(call.interruption.reason);
    if (source.session.isBreakerOpen) {
      const fault = source.session.breakerFault;
      const problem = `its store's circuit breaker is open (${fault?.message})`;
      return this.outcome.reject(call.unavailable(key, problem, fault));
    }
    source.session.claimants.set(this.claim.id, this);
    call.addWait(this);
    const releasing = this.claim.queue ? undefined : source.lazyReleaseOf(key);
    // A single try must not find the key taken by this process's own finished call.
    if (releasing) void releasing.then(() => this.recheck());
    else this.ask(this.createdAt);
  }

  send(connection: StoreConnection): Promise<Answer> {
    const { ticket } = this.call.details;
    if (ticket === undefined) return connection.acquire(this.claim);
    const adopted = connection.adopt!(this.claim, digestOf(ticket));
    return adopted.then((grant) => grant ?? { status: 'taken' });
  }

  onReply(answer: Answer): void {
    if (this.state === 'done') return this.onLate();
    const { call, key, claim } = this;
    const sentAt = this.sentAt!;
    this.onAnswered();
    this.source.queues.setFault(key, undefined);

    switch (answer.status) {
      case 'granted':
        return this.onGrantReply(answer, sentAt);
      case 'taken':
        return this.onTaken(answer);
      case 'later':
        return this.onGracePeriod(answer.retryIn);
      case 'foreign': {
        const problem = 'cannot be taken: a foreign key with no expiry has its name in the store';
        return this.refuse(call.busy(key, problem, 'foreign'));
      }
      case 'mismatch': {
        const problem = `asks for ${claim.permits} permits, but is in use with ${answer.permits}`;
        return this.refuse(call.misused(key, problem));
      }
    }
  }

  onFault(fault: Error): void {
    if (this.state === 'done') return this.onLate();
    this.onAnswered();
    this.source.queues.setFault(this.key, fault);
    // One that is queued rides out a failover, since its queue keeps polling.
    if (this.state === 'asking') this.fail(this.call.storeFailed(this.key, fault));
  }

  /** A request that outlived the claim may have made it anew. */
  onLate(): void {
    const { session } = this.source;
    if (!session.claimants.get(this.claim.id)) session.release(this.claim);
  }

  recheck(): void {
    if (this.state === 'done') return;
    if (this.sentAt === undefined) this.ask();
    else this.askAgain = true;
  }

  onWake(): void {
    this.source.session.events.emit('wakeup', this.call);
    this.woken = true;
    this.recheck();
  }

  onGranted(grant: Grant, since: number): void {
    // A message may be old, or only reserve the key. `holdAtLeast` counts from now. Asking again
    // settles all three.
    const { claim, source } = this;
    const now = source.session.clock.now();
    const isFull = grant.ttl >= claim.ttl && now < freshUntil(since, grant.ttl);
    if (!isFull || claim.holdAtLeast > 0) return this.onWake();
    source.session.events.emit('wakeup', this.call);
    this.enter(grant, since, now);
  }

  takeOver(hold: Hold): void {
    const { session } = this.source;
    this.finish();
    session.release(this.claim);
    session.events.emit('wakeup', this.call);
    this.outcome.resolve(hold);
  }

  onDue(): void {
    if (this.state === 'asking') this.recheck();
    else this.timeOut();
  }

  fail(reason: unknown): void {
    if (this.state === 'done') return;
    this.finish();
    this.source.session.release(this.claim);
    this.outcome.reject(reason);
  }

  private ask(now = this.source.session.clock.now()): void {
    this.sentAt = now;
    this.askAgain = false;
    this.source.session.request(this, now);
  }

  private onAnswered(): void {
    this.sentAt = undefined;
    // The deadline may have been put off for this answer.
    if (this.staleGrants > 0 && this.state === 'queued') {
      this.source.session.scheduler.set(this, this.call.deadline);
    }
  }

  private onGrantReply(grant: Grant, sentAt: number): void {
    const { call, key, source } = this;
    const now = source.session.clock.now();
    if (now >= freshUntil(sentAt, grant.ttl)) {
      if (++this.staleGrants < STALE_GRANT_TRIES || now < call.deadline) return this.ask();
      return this.fail(this.tooSlow());
    }
    const foundByPoll = this.state === 'queued' && !this.woken;
    this.enter(grant, sentAt, sentAt);
    // Whatever kept this waiter from being told may have done so to the next.
    if (foundByPoll) source.queues.poll(key);
  }

  private onTaken({ retryIn, joined }: Taken): void {
    const { queues, session } = this.source;
    if (!this.claim.queue) return this.giveUpSingleTry();
    this.staleGrants = 0;
    queues.join(this, retryIn);
    if (this.state === 'asking') {
      this.state = 'queued';
      session.scheduler.set(this, this.call.deadline);
      this.onDequeued = this.options.onQueued?.(this);
    } else if (joined) {
      queues.rejoinBehind(this);
    }
    if (this.askAgain) this.ask();
    else this.woken = false;
  }

  private onGracePeriod(retryIn: number): void {
    const { queues, session } = this.source;
    const now = session.clock.now();
    this.call.excuse(now, now + retryIn);
    queues.excuseBehind(this, now, now + retryIn);
    if (this.state === 'queued') queues.join(this, retryIn);
    else session.scheduler.set(this, now + Math.max(retryIn, 1));
  }

  private enter(grant: Grant, since: number, startedAt: number): void {
    const { source, claim, call } = this;
    this.finish();
    const isOneOfSeveral = call.keys.length > 1;
    const lease = new Lease(source, claim, call.settings, grant, since, startedAt, isOneOfSeveral);
    source.session.claimants.set(claim.id, lease);
    const { run } = grant;
    this.outcome.resolve(run?.length && claim.acceptsRun ? startRun(source, lease, run) : lease);
  }

  /** The wait is over. The answer to the withdrawal tells a busy key from a store that is down. */
  private timeOut(): void {
    const { call, key, source } = this;
    const { session, queues } = source;
    if (call.deadline > this.dueAt) return session.scheduler.set(this, call.deadline);
    const known = queues.faultOf(key);
    if (known) return this.fail(call.storeFailed(key, known));
    // The key is ours, and a stall of our own may be why the grant was stale. The answer decides.
    if (this.staleGrants > 0 && this.sentAt !== undefined) return;
    this.finish();
    const reject = (fault?: Error) =>
      this.outcome.reject(fault ? call.storeFailed(key, fault) : call.timedOut(key));
    session.release(this.claim, 0, (_, fault) => {
      if (fault || session.store.capabilities.fifo) return reject(fault);
      // A store without a queue has nothing to withdraw, and answers without asking its servers.
      session.ping().then(() => reject(), reject);
    });
  }

  private giveUpSingleTry(): void {
    const { call, key, options } = this;
    this.forget();
    if (options.onTaken) options.onTaken();
    else if (call.details.ticket === undefined) this.outcome.reject(call.timedOut(key));
    else
      this.outcome.reject(
        call.lost(key, 'before it was adopted: its ticket has expired or was used'),
      );
  }

  private refuse(error: Error): void {
    if (this.state === 'queued') return this.fail(error);
    this.forget();
    this.outcome.reject(error);
  }

  /** Ends a claim of which the store has kept nothing. */
  private forget(): void {
    this.finish();
    this.source.session.claimants.delete(this.claim.id);
  }

  private finish(): void {
    if (this.state === 'queued') this.source.queues.leave(this);
    this.state = 'done';
    this.call.removeWait(this);
    this.source.session.scheduler.cancel(this);
    this.onDequeued?.();
  }

  private tooSlow(): Error {
    return this.call.unavailable(this.key, 'its store took over a third of the ttl to answer');
  }
}
