import type { Answer, Claim } from '../store.js';
import { escapeKey } from './layout.js';

/** The requests that batch.lua takes. `deadline` is a `performance.now()`. */
export type Request = ClaimRequest | KeyRequest;

export interface ClaimRequest {
  readonly operation: 'acquire' | 'renew' | 'release';
  readonly deadline: number;
  readonly claim: Claim;
  /** The lease length, or a release's linger. */
  readonly millis: number;
  readonly token: number | undefined;
}

export interface KeyRequest {
  readonly operation: 'evict' | 'admit';
  readonly deadline: number;
  /** As stored, so with any escape. */
  readonly key: string;
  readonly holder?: string;
  readonly claim?: undefined;
}

/** A token, 1 or 0 for yes or no, a status with its detail, or an error's text. */
export type Reply = number | [status: string, detail: number] | string;

/** Follows the replies, for each key whose queue needs another script. */
export type Unfinished = ['unfinished', key: string];

type Run = (string | number | boolean)[];

const accessOf = ({ mode, permits }: Claim): string =>
  mode === 'read' ? 'r1' : permits === 1 ? 'w1' : `w${permits}`;

/**
 * One JSON argument costs both sides far less than several arguments for each request. Numbers
 * that Lua only passes on go as text, which it would be slow to make of them.
 *
 * @param mayBeForgotten Whether a claim may stem from an earlier server.
 */
export function encode(
  header: Run,
  requests: Request[],
  mayBeForgotten?: (claim: Claim) => boolean,
): string {
  const runs = [header];
  let run: Run = [];
  for (const request of requests) {
    if (!request.claim) {
      runs.push((run = [request.operation, request.key, request.holder ?? '']));
      continue;
    }
    const { operation, claim, millis, token = 0 } = request;
    const key = escapeKey(claim.key);
    if (operation !== 'acquire' && mayBeForgotten?.(claim)) {
      const careful = operation === 'release' ? 'surrender' : token ? 'reclaim' : 'renew';
      if (careful !== 'renew') {
        runs.push((run = [careful, key, `${claim.id}`, `${millis}`, accessOf(claim), token]));
        continue;
      }
    }
    if (run[0] !== operation) runs.push((run = [operation]));
    if (operation !== 'acquire') run.push(key, `${claim.id}`, `${millis}`);
    else run.push(key, `${claim.id}`, accessOf(claim), `${millis}`, claim.tokenSpan, claim.queue);
  }
  return JSON.stringify(runs);
}

export function answerOf(reply: Exclude<Reply, string>, ttl: number): Answer {
  if (typeof reply === 'number') return { status: 'granted', token: reply, ttl };
  const [status, detail] = reply;
  switch (status) {
    case 'later':
      return { status, retryIn: detail };
    case 'mismatch':
      return { status, permits: detail };
    case 'foreign':
      return { status };
    default:
      return { status: 'taken', retryIn: detail, joined: status === 'joined' };
  }
}
