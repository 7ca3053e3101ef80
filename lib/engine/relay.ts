// The real one: a test's fake timers must not hold up a lock.
import { setImmediate } from 'node:timers';
import type { Claim } from '../contract/store.js';
import { Call } from './call.js';
import { detach } from './context.js';
import type { Hold } from './hold.js';
import type { Lease } from './lease.js';
import type { Settings } from './options.js';
import { takeLease } from './waiter.js';

/** A lease goes back to the store after this many holders or milliseconds, so nobody starves. */
const MAX_LEGS = 64;
const MAX_STINT = 10;

interface Runner {
  readonly resume: (hold: Hold) => void;
  readonly fail: (reason: unknown) => void;
}

/** Joins the relay on `key` if the call allows barging and others in this process wait for it. */
export function joinRelay(call: Call, key: string): Promise<Hold> | undefined {
  const { link, settings } = call;
  if (!mayBarge(settings) || link.breaker?.isOpen) return undefined;
  // Each holder needs a token of its own, or the lease cannot be passed along.
  if (link.store.capabilities.tokenSpans === false) return undefined;
  let relay = link.relays.get(key);
  if (!relay && link.lines.has(key)) relay = new Relay(call, key);
  return relay?.ttl === settings.ttl ? relay.join(call) : undefined;
}

/** Holders can share a lease only if they would each have asked for the same one. */
function mayBarge({ fair, wait, mode, permits, renew, maxHold, holdAtLeast }: Settings): boolean {
  const exclusive = mode === 'write' && permits === 1;
  return fair === false && wait > 0 && exclusive && renew && maxHold === Infinity && !holdAtLeast;
}

/** `fair: false`: callers in one process pass one lease along, with no round trip between them. */
export class Relay {
  readonly ttl: number;
  private readonly runners = new Set<Runner>();
  /** The call that waits in the store's queue for all of them. */
  private proxy: Call | undefined;

  constructor(
    private readonly founder: Call,
    private readonly key: string,
  ) {
    this.ttl = founder.settings.ttl;
    founder.link.relays.set(key, this);
    void detach(() => this.run());
  }

  join(call: Call): Promise<Hold> {
    return call.suspend((resume, fail) => {
      const runner = { resume, fail };
      this.runners.add(runner);
      return () => {
        this.runners.delete(runner);
        if (this.runners.size === 0) this.proxy?.interrupt(undefined);
      };
    }, call.busyTimeout(this.key));
  }

  private async run(): Promise<void> {
    const { link, label, settings } = this.founder;
    for (;;) {
      // Callers whose results have just settled get the time to come back.
      await new Promise((resolve) => setImmediate(resolve));
      if (this.runners.size === 0) break;

      const proxy = (this.proxy = new Call([this.key], label, settings, link));
      proxy.deadline = Infinity;
      try {
        const span = Math.min(this.runners.size, MAX_LEGS);
        await this.passAlong(new Baton(await takeLease(link, proxy, this.key, span)));
      } catch (error) {
        if (!proxy.interruption) for (const runner of this.runners) runner.fail(error);
      }
    }
    link.relays.delete(this.key);
  }

  private async passAlong(baton: Baton): Promise<void> {
    const { lease } = baton;
    const endsAt = performance.now() + MAX_STINT;
    this.proxy = undefined;
    let legs = 0;
    for (const runner of this.runners) {
      if (!lease.held) break;
      this.runners.delete(runner);
      await new Promise<void>((finish) => runner.resume(new Leg(baton, legs, finish)));
      if (++legs === lease.claim.tokenSpan || performance.now() > endsAt) break;
    }
    await baton.release();
  }
}

/** A lease that is being passed along, and the store's word on it that past holders await. */
class Baton {
  private verdict: Promise<boolean> | undefined;
  private deliver: ((verdict: Promise<boolean>) => void) | undefined;

  constructor(readonly lease: Lease) {}

  /** One request answers for all who finish in the same tick; the release does, if it comes first. */
  confirmation(): Promise<boolean> {
    return (this.verdict ??= new Promise((resolve) => {
      this.deliver = resolve;
      setImmediate(() => this.deliver && this.answer(this.lease.confirm()));
    }));
  }

  release(): Promise<boolean> {
    const released = this.lease.release();
    this.answer(released);
    return released;
  }

  private answer(verdict: Promise<boolean>): void {
    this.deliver?.(verdict);
    this.deliver = this.verdict = undefined;
  }
}

/** One holder's turn with the baton. */
class Leg implements Hold {
  readonly claim: Claim;
  readonly token: number | undefined;
  degraded = false;
  owner: Hold['owner'];
  private readonly lease: Lease;

  constructor(
    private readonly baton: Baton,
    index: number,
    private readonly finish: () => void,
  ) {
    const { claim, token } = (this.lease = baton.lease);
    this.claim = claim;
    this.token = token === undefined ? token : token + index;
    this.lease.owner = this;
  }

  get held(): boolean {
    return this.lease.held;
  }

  lose(): void {
    this.owner?.lose();
  }

  extend(ttl: number): Promise<boolean> {
    return this.lease.extend(ttl);
  }

  confirm(): Promise<boolean> {
    return this.lease.confirm();
  }

  release(): Promise<boolean> {
    const verdict = this.held ? this.baton.confirmation() : Promise.resolve(false);
    this.lease.owner = undefined;
    this.finish();
    return verdict;
  }

  abandon(): void {
    this.lease.abandon();
  }
}
