import type {
  Answer,
  Claim,
  Finding,
  HeldLock,
  LockState,
  StoreConnection,
  StoreContext,
} from '../../contract/store.js';
import { systemClock } from '../../core/clock.js';
import { Ticker } from '../redis-client/connection/ticker.js';
import { LockAttempt, newCopy } from './voting/attempt.js';
import { diagnose } from './diagnose.js';
import { Inspector } from './inspector.js';
import type { Settings } from './options.js';
import { SCRIPT_COMMANDS } from './protocol.js';
import { Quorum } from './voting/quorum.js';
import { answerTo, isSplit } from './voting/refusals.js';
import { ServerConnection } from './server.js';
import { Tally } from './voting/tally.js';
import type { AcquireMode } from './voting/tally.js';
import { idOf, Voter } from './voting/voter.js';

const SPLIT_RETRIES = 5;

const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, '0');

export class RedlockConnection implements StoreConnection {
  private readonly ticker: Ticker;
  private readonly quorum: Quorum;
  private readonly inspector: Inspector;
  /** The attempts that won, by claim id. */
  private readonly attempts = new Map<number, LockAttempt>();
  /** Since when this process has waited for each key with no grant. */
  private readonly waitingSince = new Map<string, number>();
  private attemptCount = 0;

  constructor(
    settings: Settings,
    private readonly context: StoreContext,
  ) {
    this.ticker = new Ticker(context.timeout);
    const servers: ServerConnection[] = [];
    const voters = settings.servers.map((template, index) => {
      const prefix = (template.options.keyPrefix ?? '') + settings.prefix;
      const setup = { ...context, ...settings, prefix, scriptCommands: SCRIPT_COMMANDS };
      const server = new ServerConnection(template, setup, this.ticker, {
        servers,
        reconnected: () => {
          voter.retryReleases();
          context.listener.reconnected();
        },
        probed: () => this.maintain(voter),
      });
      const voter: Voter = new Voter(index, server);
      servers.push(server);
      return voter;
    });
    this.quorum = new Quorum(voters);
    this.inspector = new Inspector(this.quorum);
  }

  async acquire(claim: Claim): Promise<Answer> {
    const { key, ttl } = claim;
    if (this.attempts.has(claim.id)) {
      if (await this.renew(claim, ttl)) return { status: 'granted', ttl };
      await this.release(claim, 0);
    }
    const since = systemClock.now();
    for (let retries = 0; ; retries++) {
      const attempt = new LockAttempt(key, this.idStart(claim) + hex(this.attemptCount++ >>> 0, 8));
      const tally = new Tally(attempt, ttl, this.modeOf(claim, since));
      if (await this.quorum.decide('acquire', tally)) {
        attempt.expiresAt = since + ttl;
        this.attempts.set(claim.id, attempt);
        this.waitingSince.delete(key);
        return { status: 'granted', ttl };
      }
      const answer = answerTo(tally.refusals);
      if (claim.queue && answer.status === 'taken') {
        if (!this.waitingSince.has(key)) this.waitingSince.set(key, since);
        return answer;
      }
      // Those who try once, such as the replicas of a cron job, must not all lose.
      const elapsed = systemClock.now() - since;
      const mayRetry = retries < SPLIT_RETRIES && elapsed < Math.min(ttl, this.context.timeout) / 4;
      if (!mayRetry || !isSplit(tally.refusals, this.quorum.majority)) return answer;
      await systemClock.sleep(Math.random() * (5 + elapsed));
    }
  }

  async renew(claim: Claim, ttl: number): Promise<number> {
    const since = systemClock.now();
    const attempt = this.context.renewsOnly ? await this.find(claim) : this.attempts.get(claim.id);
    if (!attempt) return 0;
    attempt.isInDoubt = true;
    if (!(await this.quorum.decide('extend', new Tally(attempt, ttl)))) return 0;
    attempt.isInDoubt = false;
    attempt.expiresAt = since + ttl;
    return ttl;
  }

  release(claim: Claim, linger: number): Promise<boolean> {
    const attempt = this.attempts.get(claim.id);
    if (!attempt) {
      this.waitingSince.delete(claim.key);
      return Promise.resolve(false);
    }
    this.attempts.delete(claim.id);
    return this.quorum.decide('release', new Tally(attempt, linger));
  }

  inspect(key: string): Promise<LockState> {
    return this.inspector.inspect(key);
  }

  list(prefix: string): AsyncIterable<HeldLock> {
    return this.inspector.list(prefix);
  }

  forceRelease(key: string): Promise<boolean> {
    return this.inspector.forceRelease(key);
  }

  diagnose(): Promise<Finding[]> {
    return diagnose(this.quorum);
  }

  ping(): Promise<void> {
    return this.quorum.ping();
  }

  close(): Promise<void> {
    this.ticker.stop();
    for (const voter of this.quorum.voters) voter.close();
    return Promise.resolve();
  }

  private modeOf({ key, queue }: Claim, now: number): AcquireMode {
    return queue ? Math.round(now - (this.waitingSince.get(key) ?? now)) : 'try';
  }

  /** Ids name their claim, so that a connection that only renews can find the lock. */
  private idStart(claim: Claim): string {
    return this.context.session + hex(claim.id, 12);
  }

  /** The lock that the session's other connection took. Its last attempt is the one that won. */
  private async find(claim: Claim): Promise<LockAttempt | undefined> {
    let attempt = this.attempts.get(claim.id);
    if (!attempt) {
      const found = await this.quorum.askAll((voter) => voter.look('inspect', claim.key));
      const ids = found.flatMap((lock) => (lock ? idOf(lock) : []));
      const id = ids
        .filter((one) => one.startsWith(this.idStart(claim)))
        .sort()
        .pop();
      if (!id) return undefined;
      attempt = new LockAttempt(claim.key, id);
      attempt.expiresAt = systemClock.now() + claim.ttl;
      this.attempts.set(claim.id, attempt);
    }
    for (const { index } of this.quorum.voters) attempt.copies[index] ??= newCopy(attempt);
    return attempt;
  }

  /** Copies held locks to a server that lacks them, so that they outlast the loss of another. */
  private maintain(voter: Voter): boolean {
    voter.retryReleases();
    const now = systemClock.now();
    for (const [claimId, attempt] of this.attempts) {
      const timeLeft = Math.ceil(attempt.expiresAt - now);
      if (this.context.renewsOnly) {
        // It hears of no release.
        if (timeLeft <= 0) this.attempts.delete(claimId);
      } else if (timeLeft > 0 && !attempt.isInDoubt && !attempt.copies[voter.index]) {
        // If this fails, the next probe tries again.
        if (!voter.server.refusal) voter.acquire(new Tally(attempt, timeLeft, 'copy'));
      }
    }
    if (this.attempts.size > 0) this.ticker.markBusy();
    return this.attempts.size > 0;
  }
}
