import type { Answer, Claim } from '../../contract/store.js';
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
  /** The lock's name in Redis. */
  readonly name: string;
  /** The name of the claim to evict. */
  readonly holder?: string;
  readonly claim?: undefined;
}

/** Whose requests these are. */
export interface Sender {
  readonly base: string;
  readonly session: string;
  /** Whether a claim may stem from an earlier server. */
  readonly mayBeForgotten?: (claim: Claim) => boolean;
}

/** A token, 1 or 0 for yes or no, a status with its detail, or an error's text. */
export type Reply = number | [status: string, detail: number] | string;

/** What the script returns. A number stands for a list of one. */
export type Replies = Reply[] | number;

/** Follows the replies: a lock whose queue needs another script, or a message for the sender. */
export type Postscript = ['unfinished', name: string] | ['news', message: string];

const accessOf = ({ mode, permits }: Claim): string =>
  mode === 'read' ? ' r1 ' : permits === 1 ? ' w1 ' : ` w${permits} `;

/** Appends the requests to `args`, as runs that state their operation and terms only once. */
export function encode(args: string[], requests: Request[], sender: Sender): string[] {
  const { base, mayBeForgotten } = sender;
  const session = `${sender.session}:`;
  for (let start = 0, end = 1; start < requests.length; start = end++) {
    const first = requests[start]!;
    if (!first.claim) {
      args.push(first.operation, '1', '0', '0', first.name, first.holder ?? '');
      continue;
    }
    while (!mayBeForgotten && isAlike(first, requests[end])) end++;
    const run = requests.slice(start, end) as ClaimRequest[];
    const [operation, detail] = operationOf(first, mayBeForgotten?.(first.claim));
    args.push(operation, `${run.length}`, `${first.millis}`, `${detail}`);
    for (const { claim } of run) args.push(base + escapeKey(claim.key));
    for (const { claim } of run) args.push(session + claim.id + accessOf(claim));
  }
  return args;
}

function isAlike({ operation, millis, claim }: ClaimRequest, next: Request | undefined): boolean {
  if (next?.operation !== operation || next.millis !== millis) return false;
  if (operation !== 'acquire') return true;
  return next.claim.queue === claim.queue && next.claim.tokenSpan === claim.tokenSpan;
}

function operationOf(
  { operation, claim, token }: ClaimRequest,
  forgotten = false,
): [string, number] {
  if (operation === 'acquire') return [claim.queue ? 'acquire' : 'try', claim.tokenSpan];
  if (operation === 'release') return [forgotten ? 'surrender' : 'release', 0];
  return forgotten && token ? ['reclaim', token] : ['renew', 0];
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
