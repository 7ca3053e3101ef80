import { TRANSFER_IN_DOUBT } from '../../../contract/store.js';
import type { Answer, Claim, Grant, StoreContext } from '../../../contract/store.js';
import { redacted } from '../../redis-client/errors.js';
import { givesLease } from './batch.js';
import type { Batch } from './batch.js';
import type { Generation } from './generation.js';
import { parseAnswer } from './protocol.js';
import type { Reply, Request } from './protocol.js';

/** In place of a token, for a claim that waits. */
const WAITING = 0;

/** Fails one request of a batch. */
const failure = (message: string) => redacted(new Error(message));

/** This connection's claims in one shard, as the script's replies have shown them. */
export class Claims {
  /** By claim id. */
  private readonly tokens = new Map<number, number>();
  /** The tokens of claims whose lingering release may be sent again. */
  private readonly lingering = new WeakMap<Claim, number>();
  /** A connection that only renews sees no release, so it goes by the leases. */
  private renewedUntil = 0;

  /** @param leftBehind Told of each record that no one will release. */
  constructor(
    private readonly context: StoreContext,
    private readonly generation: Generation,
    private readonly leftBehind: (ttl: number) => void,
  ) {}

  get exist(): boolean {
    return this.tokens.size > 0 || this.renewedUntil > this.context.clock.now();
  }

  get holdLocks(): boolean {
    for (const token of this.tokens.values()) if (token !== WAITING) return true;
    return false;
  }

  tokenOf({ id }: Claim): number | undefined {
    return this.tokens.get(id) || undefined;
  }

  /** Forgets a claim that is being released, and returns its token if it was granted. */
  end(claim: Claim, lingers: boolean): number | undefined {
    const token = this.tokenOf(claim) ?? this.lingering.get(claim);
    this.tokens.delete(claim.id);
    if (token && lingers) this.lingering.set(claim, token);
    return token;
  }

  /** Takes a grant that came unasked, if its claim is known to wait. */
  accept(claimId: number, grant: Grant, span: number): boolean {
    if (!this.tokens.has(claimId)) return false;
    this.noteGrant(claimId, grant, span);
    return true;
  }

  /** Notes a reply, and returns what the request's caller gets. */
  outcome(request: Request, reply: Reply, batch: Batch): unknown {
    const { operation, claim, millis } = request;
    if (typeof reply === 'string') return failure(reply);
    if (!claim) return reply;
    // Nor does a refused renewal count: this may be an old primary that never saw the grant.
    const isVerdict = typeof reply === 'number' || reply[0] === 'granted';
    if (!batch.isReplicated && isVerdict && givesLease(request)) {
      return failure('The replicas of the Redis primary did not acknowledge');
    }
    switch (operation) {
      case 'renew':
        if (this.context.renewsOnly) this.noteRenewal(millis);
        return reply === 1 ? millis : 0;
      case 'annotate':
        return undefined;
      case 'release':
      case 'withdraw':
      case 'transfer':
        // The reply to an acquire may have come after the release was sent.
        this.tokens.delete(claim.id);
        if (millis > 0) this.leftBehind(millis);
        if (reply === 1 || !batch.wasRepeated) return reply === 1;
        return operation === 'transfer' ? failure(TRANSFER_IN_DOUBT) : true;
      default:
        return reply === 0 ? undefined : this.noteAnswer(claim, parseAnswer(reply, millis));
    }
  }

  private noteAnswer({ id, queue, tokenSpan }: Claim, answer: Answer): Answer | Error {
    if (answer.status === 'later' && this.generation.keepsBeingLost) {
      return failure('Redis keeps losing the locks, as when it evicts keys that have no expiry');
    }
    if (answer.status === 'granted') this.noteGrant(id, answer, tokenSpan);
    // The notification of its grant may have overtaken this answer.
    if (answer.status === 'taken' && queue && !this.tokens.has(id)) this.tokens.set(id, WAITING);
    return answer;
  }

  private noteGrant(claimId: number, { token = 0, run }: Grant, span: number): void {
    this.tokens.set(claimId, token);
    this.generation.granted(token, run ? Math.max(span, run.length + 1) : span);
  }

  private noteRenewal(ttl: number): void {
    this.renewedUntil = Math.max(this.renewedUntil, this.context.clock.now() + ttl);
  }
}
