import type { Claim, StoreRecipe } from '../../contract/store.js';
import type { Limits } from '../lease/limits.js';

/** Each thread's `performance.now()` has an origin of its own, so times here are on this clock. */
export function sharedNow(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

export type Command =
  | {
      /** Answered once the store has answered a ping. */
      readonly type: 'open';
      readonly session: string;
      readonly recipe: Omit<StoreRecipe, 'credentials'>;
      readonly hasCredentials: boolean;
      readonly timeout: number;
    }
  | WatchCommand
  | CredentialsReply
  | { readonly type: 'forget'; readonly id: number }
  | { readonly type: 'close'; readonly session: string };

export interface WatchCommand {
  readonly type: 'watch';
  readonly id: number;
  readonly session: string;
  readonly claim: Claim;
  readonly token: number | undefined;
  readonly ttl: number;
  readonly limits: Limits;
  readonly memory: SharedArrayBuffer;
}

export interface CredentialsReply {
  readonly type: 'credentials';
  readonly session: string;
  readonly value?: unknown;
  readonly failure?: string;
}

/** What the worker sends. */
export type Report = Opened | CredentialsRequest;

export interface CredentialsRequest {
  readonly type: 'needs-credentials';
  readonly session: string;
  readonly argument: unknown;
}

export interface Opened {
  readonly type: 'opened';
  readonly session: string;
  /** `setup` when the store cannot be made in the thread, and `store` when it does not answer. */
  readonly failure?: { readonly of: 'setup' | 'store'; readonly message: string };
}

const FIELDS = ['standbyAt', 'stopped', 'hasSent', 'validUntil', 'revoked'] as const;

/**
 * What the two threads tell each other of one lease. It is shared memory, since a blocked thread
 * reads no messages. The main thread writes `standbyAt` and `stopped`, and the worker the rest.
 */
export class SharedStatus {
  private readonly cells: BigInt64Array;

  constructor(readonly memory = new SharedArrayBuffer(8 * FIELDS.length)) {
    this.cells = new BigInt64Array(memory);
  }

  get(field: (typeof FIELDS)[number]): number {
    return Number(Atomics.load(this.cells, FIELDS.indexOf(field)));
  }

  set(field: (typeof FIELDS)[number], value: number): void {
    Atomics.store(this.cells, FIELDS.indexOf(field), BigInt(Math.floor(value)));
  }
}
