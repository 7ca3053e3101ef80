import type { Clock } from '../core/clock.js';

export type LockMode = 'read' | 'write';

/** How a claim shares its key with others. */
export interface Access {
  readonly mode: LockMode;
  /** How many writers may hold at once. Always 1 for a reader. */
  readonly permits: number;
  /** How many of the permits it takes, from 1 to `permits`. Default 1. Needs `weights`. */
  readonly weight?: number;
}

/** One caller's interest in one key, from its first request to its release. Times are in ms. */
export interface Claim extends Access {
  /** Unique within the connection; unique everywhere together with `StoreContext.session`. */
  readonly id: number;
  /** Well-formed Unicode of 1 to 1,024 UTF-8 bytes, without the store's prefix. */
  readonly key: string;
  /** A whole number, never less than `holdAtLeast`. */
  readonly ttl: number;
  /** Only stores without leases need this: they must keep the key this long after a crash. */
  readonly holdAtLeast: number;
  /** Whether to join the queue when the key is taken. */
  readonly queue: boolean;
  /** How many consecutive tokens the grant reserves, starting at `Grant.token`. Usually 1. */
  readonly tokenSpan: number;
  /** Up to 256 bytes of text, which `inspect` shows for the waiter or holder. Needs `notes`. */
  readonly note?: string;
  /** Whether the claim may lead or join a `Grant.run`. Only set on plain exclusive claims. */
  readonly acceptsRun?: boolean;
}

export interface Grant {
  readonly status: 'granted';
  /** Above every token reserved by earlier grants of the key. Absent where the store cannot fence. */
  readonly token?: number;
  /** How long the store keeps others out, counted from when the request was sent. */
  readonly ttl: number;
  /**
   * A hint that a store may give with a hand-over: the ids of up to `LONGEST_RUN` claims of this
   * connection that come next in the queue, with no other between them. They all have this claim's
   * `ttl` and `acceptsRun`, and the tokens after `token` are reserved for them, in order. They stay
   * in the queue. The engine may pass this lease on to them, and then releases their claims.
   */
  readonly run?: readonly number[];
}

/** The key is taken. If the claim asked to queue, it now waits. */
export interface Taken {
  readonly status: 'taken';
  /** When the answer may change with no one to announce it, as when a lease runs out. */
  readonly retryIn?: number;
  /** This request made the claim's place in the queue: it is new, or had been passed over. */
  readonly joined?: boolean;
}

/** The store grants nothing yet, as after a restart. The delay does not count as waiting. */
export interface Later {
  readonly status: 'later';
  readonly retryIn: number;
}

export type Answer =
  | Grant
  | Taken
  | Later
  /** Something that is not a lock, and never expires, has the lock's name. */
  | { readonly status: 'foreign' }
  /** The key's holders or waiters use this other number of permits. */
  | { readonly status: 'mismatch'; readonly permits: number };

/** What a store tells the engine unasked. None of these throws, and unknown ids are ignored. */
export interface StoreListener {
  /**
   * Hands the key to a waiting claim. `since` is a time on `StoreContext.clock` that is
   * known to precede the grant: `grant.ttl` counts from it, so a late message does no harm.
   * Work never starts on less than the claim's `ttl`: after a shorter grant the engine asks again.
   */
  granted(claimId: number, grant: Grant, since: number): void;
  /** A waiting claim should ask again now. */
  wake(claimId: number): void;
  /** A granted claim no longer holds its key. */
  lost(claimId: number): void;
  /** Messages or data may be missing: every holder renews, and every waiter asks again. */
  reconnected(): void;
  /** A fault that belongs to no request. It is logged, so it must hold no key or credential. */
  warn(message: string): void;
}

export interface StoreContext {
  /** Twelve hex digits that tell this connection from all others. */
  readonly session: string;
  readonly host: string;
  readonly pid: number;
  /** The engine gives up on a request after this many ms. */
  readonly timeout: number;
  readonly listener: StoreListener;
  /** Its `now()` is `performance.now()`, except in a simulation or after the machine has slept. */
  readonly clock: Clock;
  /**
   * Set on a second connection with the same `session`, in a worker thread. It is only asked to
   * `renew` the first one's claims, and must not disturb that one by opening or closing.
   */
  readonly renewsOnly?: boolean;
}

export interface LockWaiter {
  readonly host: string;
  readonly pid: number;
  readonly mode: LockMode;
  /** Milliseconds since it joined the queue or, for a holder, since the grant. */
  readonly age: number;
  readonly note?: string;
  /** Of a semaphore. Either may be absent where it is 1. */
  readonly permits?: number;
  readonly weight?: number;
  /** `<session>:<claim id>`. A store with `annotate` gives it for every claim that we made. */
  readonly claim?: string;
}

export interface LockHolder extends LockWaiter {
  readonly token?: number;
  /** Milliseconds until the key is freed, unless the holder renews. */
  readonly timeLeft: number;
  /** What `annotate` last set. */
  readonly annotation?: string;
  /** The keys that this holder's nested calls wait for. The engine works it out; stores leave it out. */
  readonly waitingFor?: readonly string[];
}

export interface LockState {
  readonly holders: LockHolder[];
  /** In the order in which they will be served. */
  readonly waiters: LockWaiter[];
}

export interface HeldLock extends LockState {
  readonly key: string;
}

/** One result of `doctor`. */
export interface Finding {
  readonly severity: 'ok' | 'warning' | 'error';
  readonly message: string;
  readonly remedy?: string;
  /** Applies the remedy, for `doctor --fix`. */
  readonly fix?: () => Promise<void>;
}

/**
 * One app's link to a store. A rejection always means a fault of the store, never contention.
 * The engine owns deadlines, renewal and waiting; a request that it gave up on must still settle
 * in the end, so that a late grant can be released.
 */
export interface StoreConnection {
  /**
   * Idempotent by claim id: a holder is granted again with the same token and a full ttl, and a
   * waiter keeps its place. At least every `POLL_INTERVAL` the engine asks again for its oldest
   * waiter on each key, which proves that all of this connection's waiters on that key are alive.
   */
  acquire(claim: Claim): Promise<Answer>;
  /**
   * Sets the time left to `ttl`, and resolves the lease length really given, or 0 when the claim
   * no longer holds. It never takes a key anew.
   */
  renew(claim: Claim, ttl: number, token: number | undefined): Promise<number>;
  /**
   * Ends the claim, whether it holds, waits or is unknown. With a `linger`, a held key stays taken
   * for that many ms more. Resolves `false` only when the claim is known not to have held the key,
   * so a release that had to be sent twice resolves `true`.
   */
  release(claim: Claim, linger: number): Promise<boolean>;
  /**
   * Makes a held claim's place belong to `ticket`, 32 hex digits, for `ttl` from now. The claim
   * then has ended: it needs no release, and a renewal or release leaves the key alone. Resolves
   * `false` when it did not hold the key. Sent twice, it resolves `true` again, or rejects if it
   * finds neither the claim nor the ticket, which may have expired since. Needs `tickets`.
   */
  transfer?(claim: Claim, ticket: string, ttl: number): Promise<boolean>;
  /**
   * Gives the live place of `ticket` to `claim`, which has the same key and access, with a new,
   * higher token and a full ttl. Resolves `undefined` when there is no such place; sent twice, it
   * resolves the same grant. Needs `tickets`.
   */
  adopt?(claim: Claim, ticket: string): Promise<Grant | Later | undefined>;
  /**
   * Keeps up to `LONGEST_ANNOTATION` bytes of text with a held claim, for `inspect` to show, until
   * it is replaced or the claim ends. `''` removes it. It does nothing if the claim does not hold.
   * Deadlock detection publishes this way what a holder waits for.
   */
  annotate?(claim: Claim, text: string): Promise<void>;
  inspect(key: string): Promise<LockState>;
  /** The held locks whose keys start with `prefix`, read in pages. */
  list(prefix: string): AsyncIterable<HeldLock>;
  /** Evicts the holders and admits the next waiters. Resolves whether anyone held the key. */
  forceRelease(key: string): Promise<boolean>;
  /** Resolves when the store answers. */
  ping(): Promise<void>;
  diagnose?(): Promise<Finding[]>;
  /** Settles promptly even when the store is down, and leaves no timer or socket of its own. */
  close(): Promise<void>;
}

/** An option that needs a missing capability is refused, never weakened. */
export interface StoreCapabilities {
  /** Waiters are served in order of arrival. */
  readonly fifo: boolean;
  readonly fencing: boolean;
  /** `false` where a grant has one token only, whatever its `tokenSpan`. Default `true`. */
  readonly tokenSpans?: boolean;
  readonly readLocks: boolean;
  readonly semaphores: boolean;
  readonly holdAtLeast: boolean;
  /** It honours `Access.weight`. */
  readonly weights?: boolean;
  /** It keeps `Claim.note`. */
  readonly notes?: boolean;
  /** Its connections have `transfer` and `adopt`. */
  readonly tickets?: boolean;
  /** It lives inside this process, and ends with it. */
  readonly inProcess?: boolean;
  /** Closing the connection frees its locks, so it stays open while any work runs. */
  readonly sessionBound: boolean;
}

/** Options that every store takes. */
export interface StoreOptions {
  /** Keeps this app's locks apart from other data in the store. */
  prefix?: string;
  /** Added to every token, so that tokens keep growing after a change of store. */
  tokenOffset?: number;
}

/** How a worker thread makes the same store again: it calls `factory(...args)` from `file`. */
export interface StoreRecipe {
  /** An absolute path, or one inside this package. */
  readonly file: string;
  readonly factory: string;
  /** They must survive `structuredClone`, or `renew: 'thread'` is refused. */
  readonly args: readonly unknown[];
  /**
   * It stays in the main thread, and `factory` gets a stand-in after `args`. While the main thread
   * is blocked, the stand-in repeats the last result.
   */
  readonly credentials?: (argument?: unknown) => unknown;
}

/** Where locks live. It opens nothing until `connect`, and any number of apps may connect. */
export interface LockStore {
  /** Names the store in errors, such as `redis`. */
  readonly kind: string;
  readonly capabilities: StoreCapabilities;
  /** The engine checks and adds it; connections report their own tokens. */
  readonly tokenOffset?: number;
  /**
   * Needed for `renew: 'thread'`. Its connections must then honour `StoreContext.renewsOnly`.
   * It is a function, so that logging a store shows no password.
   */
  readonly recipe?: () => StoreRecipe;
  /** Returns at once and never throws for a store that is down: requests wait or fail instead. */
  connect(context: StoreContext): StoreConnection;
}

/** The longest time between two proofs of life from a connection that waits for a key. */
export const POLL_INTERVAL = 500;

/** Waiters that have been silent for this long are passed over. */
export const WAITER_TTL = 2000;

/** The most claims in a `Grant.run`. */
export const LONGEST_RUN = 63;

/** The most UTF-8 bytes that `annotate` is given. */
export const LONGEST_ANNOTATION = 8192;

/** Why a `transfer` that was sent twice rejects. */
export const TRANSFER_IN_DOUBT = 'the reply to a transfer was lost, and its ticket is gone';
