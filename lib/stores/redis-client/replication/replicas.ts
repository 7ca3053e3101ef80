import { systemClock } from '../../../core/clock.js';
import { withDeadline } from '../../../core/deadline.js';
import { Deferred } from '../../../core/deferred.js';
import type { Connection } from '../connection/connection.js';
import { idleTimeoutFor } from '../connection/dial.js';
import { ifAvailable, SetupError } from '../errors.js';
import { checkRole } from '../connection/handshake.js';
import { LIMITATIONS } from '../limitations.js';
import { listReplicas, readInfo } from '../commands/server-info.js';
import type { Info } from '../commands/server-info.js';
import type { ClientSetup } from '../config/setup.js';
import type { Ticker } from '../connection/ticker.js';
import { InSyncSet } from './census.js';
import type { Census } from './census.js';
import type { PrimaryVerifier } from './primary-verifier.js';

/** A replica that takes longer to acknowledge is behind. WAIT blocks the socket for that long. */
const LONGEST_WAIT = 500;

/** How long a check holds. It is shorter than the default grace of a promoted replica. */
const CHECK_VALIDITY = 1500;

/** The pause between checks while grants wait for the primary to be verified. */
const RECHECK_PAUSE = 100;

/** Where INFO lists no replicas, a WAIT for more than there can be counts those that answer. */
export const COUNTING_WAIT = [1000, 200] as const;

interface PendingWrite {
  readonly deadline: number;
  /** WAIT covers only writes of its own socket. */
  readonly generation: number;
  readonly outcome: Deferred<boolean>;
}

/** Decides when a write to one primary is safe from a failover. */
export class Replicas {
  /** A `systemClock.now()` before which every replica has all that this process wrote. */
  replicatedUntil = 0;
  /** Whether this run of the server has been seen with a replica, or hides them. */
  mayExist = false;

  private id = '';
  private hasInfo = true;
  private canWait = true;
  private inSyncSet = new InSyncSet();
  private census?: Census;
  private verifiedUntil = 0;
  /** On the ticker's clock: since when checks have failed to verify the primary. */
  private refusedSince?: number;
  private checking?: Promise<void>;
  private pending: PendingWrite[] = [];
  private isFlushing = false;

  constructor(
    private readonly connection: Connection,
    private readonly verifier: PrimaryVerifier,
    private readonly setup: ClientSetup,
    private readonly ticker: Ticker,
  ) {}

  /** Whether a grant or renewal that is sent now counts only after `acknowledge`. */
  get mustAcknowledge(): boolean {
    return this.required > 0 || !this.isVerified;
  }

  /** The last check did not verify the primary. */
  get isInDoubt(): boolean {
    return this.refusedSince !== undefined;
  }

  /** Whether a replica that could be promoted may be without a lock that was granted. */
  get mayLackLocks(): boolean {
    const { inSync = 0, present = 0 } = this.census ?? {};
    return this.isInDoubt || (this.canWait && inSync < present);
  }

  /** The doubt has outlasted a request, so new ones fail after one check. */
  get isGivenUp(): boolean {
    return this.ticker.now() - (this.refusedSince ?? Infinity) > this.setup.timeout;
  }

  private get required(): number {
    return this.setup.replicas ?? this.census?.inSync ?? 0;
  }

  private get isVerified(): boolean {
    return this.setup.replicas !== undefined || systemClock.now() < this.verifiedUntil;
  }

  /** Begins the first check on a new socket. Only grants and renewals wait for it. */
  start(id: string, info: Info | undefined): void {
    if (id !== this.id) {
      this.inSyncSet = new InSyncSet();
      this.census = this.refusedSince = undefined;
      this.mayExist = false;
    }
    this.id = id;
    this.hasInfo = info !== undefined;
    this.canWait = true;
    this.verifiedUntil = 0;
    // If it fails, the next check fails in the same way, and has a caller to tell.
    this.share(this.review(info ?? {}, systemClock.now())).catch(() => undefined);
  }

  /**
   * Counts the replicas and verifies the primary. Callers share a check that is under way.
   *
   * @param acknowledged How many answered a WAIT that has just timed out.
   */
  check(acknowledged?: number): Promise<void> {
    const { client } = this.connection;
    const run = async () => {
      const startedAt = systemClock.now();
      if (!this.hasInfo) await client.time();
      const info = this.hasInfo ? await readInfo(client, 'replication') : undefined;
      checkRole(info);
      await this.review(info ?? {}, startedAt, acknowledged);
    };
    if (this.checking && acknowledged === undefined) return this.checking;
    return this.share(this.checking?.then(run) ?? run());
  }

  /** Resolves whether what was written in this tick is safe, and rejects if the socket breaks. */
  acknowledge(deadline: number): Promise<boolean> {
    if (this.isGivenUp) deadline = this.ticker.now() + RECHECK_PAUSE;
    const outcome = new Deferred<boolean>();
    this.pending.push({ deadline, generation: this.connection.generation, outcome });
    if (!this.isFlushing) process.nextTick(() => void this.flush());
    this.isFlushing = true;
    return outcome.promise;
  }

  private share(check: Promise<void>): Promise<void> {
    const checking = check.finally(() => {
      if (this.checking === checking) this.checking = undefined;
    });
    return (this.checking = checking);
  }

  /** WAITs on one socket run one after another, so all pending writes share the next. */
  private async flush(): Promise<void> {
    while (this.pending.length > 0) {
      const { generation } = this.connection;
      const writes = this.pending.filter((write) => {
        if (write.generation === generation) return true;
        write.outcome.reject(new Error('Redis closed the connection'));
      });
      this.pending = [];
      try {
        const isSafe = writes.length > 0 && (await this.tryToConfirm(writes[0]!.deadline));
        const now = this.ticker.now();
        const isOpen = ({ deadline }: PendingWrite) => !isSafe && deadline > now;
        for (const write of writes) if (!isOpen(write)) write.outcome.resolve(isSafe);
        this.pending = writes.filter(isOpen).concat(this.pending);
      } catch (error) {
        for (const { outcome } of writes) outcome.reject(error);
      }
      // The callers' next requests, often releases, leave before a WAIT blocks the socket again.
      if (this.pending.length > 0) await new Promise<void>((go) => systemClock.defer(go));
    }
    this.isFlushing = false;
  }

  /** Takes one step, and resolves whether the writes from before it are safe. */
  private async tryToConfirm(deadline: number): Promise<boolean> {
    const timeLeft = Math.max(1, Math.ceil(deadline - this.ticker.now()));
    if (!this.isVerified) {
      await withDeadline(this.check(), timeLeft, () => undefined);
      if (this.isInDoubt) await systemClock.sleep(RECHECK_PAUSE);
      return !this.mustAcknowledge;
    }
    const { required } = this;
    if (required === 0) return true;
    const sentAt = systemClock.now();
    const isPinned = this.setup.replicas !== undefined;
    const longest = Math.min(
      isPinned ? Infinity : LONGEST_WAIT,
      idleTimeoutFor(this.setup.timeout) / 2,
    );
    const millis = Math.ceil(Math.min(longest, timeLeft));
    const acknowledged = await this.wait(required, millis);
    if (acknowledged >= required) {
      if (acknowledged >= (this.census?.present ?? 0)) this.replicatedUntil = sentAt;
      return true;
    }
    if (isPinned || millis < longest) return false;
    await withDeadline(this.check(acknowledged), timeLeft - millis, () => undefined);
    return this.isVerified && acknowledged >= this.required;
  }

  private async wait(count: number, millis: number): Promise<number> {
    const { connection } = this;
    const reply = this.canWait ? await ifAvailable(connection.client.wait(count, millis)) : 0;
    if (reply !== undefined) return reply;
    if (this.setup.replicas) {
      throw new SetupError('Redis refuses WAIT, which the "replicas" option needs');
    }
    this.canWait = false;
    connection.warnOnce(LIMITATIONS.noWait.message);
    return 0;
  }

  private async review(info: Info, startedAt: number, acknowledged?: number): Promise<void> {
    const { connection, id } = this;
    const { generation } = connection;
    const census = await this.count(info, acknowledged);
    // Until the verdict, a lower count must not let grants through.
    if (census.inSync < this.required) this.verifiedUntil = 0;
    this.census = census;
    if (this.setup.replicas !== undefined) return;
    const isVerified = await this.verifier.verify(connection.client, { ...census, id, info });
    if (connection.state === 'closed') this.verifier.disconnect();
    if (generation !== connection.generation) throw new Error('Redis closed the connection');
    // A check that was slow still holds for a moment, or a slow network would allow no grant.
    const validUntil = Math.max(startedAt + CHECK_VALIDITY, systemClock.now() + RECHECK_PAUSE);
    this.verifiedUntil = isVerified ? validUntil : 0;
    this.refusedSince = isVerified ? undefined : (this.refusedSince ?? this.ticker.now());
    if (!isVerified) this.ticker.markBusy();
  }

  private async count(info: Info, acknowledged: number | undefined): Promise<Census> {
    const listed = listReplicas(info);
    this.mayExist ||= listed?.length !== 0;
    if (listed) {
      const census = this.inSyncSet.update(listed, Number(info.master_repl_offset), acknowledged);
      return this.canWait ? census : { ...census, inSync: 0, following: census.present };
    }
    let inSync = this.setup.replicas ?? acknowledged;
    if (inSync === undefined) {
      this.connection.warnOnce(LIMITATIONS.hiddenReplicas.message);
      const seen = await (this.census ? this.wait(0, 1) : this.wait(...COUNTING_WAIT));
      inSync = Math.max(seen, this.required);
    }
    return { inSync, following: inSync, present: inSync, online: inSync, silentFor: 0 };
  }
}
