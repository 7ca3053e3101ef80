import type { Answer, Claim, Grant } from '../../../contract/store.js';

/** The functions of operations.lua. */
export type Operation =
  | ('try' | 'acquire' | 'acquireRun' | 'adopt')
  | ('renew' | 'transfer' | 'annotate' | 'release' | 'withdraw')
  | ('evict' | 'import' | 'resume' | 'check' | 'sweep');

/** One request to batch.lua. */
export class Request {
  /** Unless it is set, the request's time runs from when its batch is sent. */
  deadline: number | undefined;

  constructor(
    readonly operation: Operation,
    /** The lock's field in the hash. */
    readonly field: string,
    /** `<claim name> <token> <argument>`, as far as the operation needs. */
    readonly subject: string,
    /** The lease length, or a release's linger. */
    readonly millis: number,
    readonly terms: string,
    readonly claim?: Claim,
  ) {}
}

/** A token, 1 or 0 for yes or no, a status with its details, or an error's text. */
export type Reply = number | [status: string, detail: number, more?: string | number] | string;

/** Follows the replies: the hash's state, a lock that needs another script, or lines for the sender. */
export type Trailer = [kind: 'state' | 'unfinished' | 'notifications', text: string];

/** What the script returns. A number stands for a list of one. */
export type Replies = (Reply | Trailer)[] | number;

/** One line of what a script has to tell a session. */
export type Notification =
  | { readonly event: 'wake' | 'lost'; readonly id: number }
  | {
      readonly event: 'granted';
      readonly id: number;
      readonly generation: string;
      readonly grant: Grant & { readonly token: number };
      readonly span: number;
      readonly since: number;
    };

/** Appends the requests to `args`. Like ones state their operation and terms only once. */
export function encode(args: string[], requests: Request[]): string[] {
  args.push(`${requests.length}`);
  for (const { field } of requests) args.push(field);
  for (const { subject } of requests) args.push(subject);
  for (let start = 0, end = 1; start < requests.length; start = end++) {
    const first = requests[start]!;
    while (isAlike(first, requests[end])) end++;
    const span = first.claim?.tokenSpan ?? 1;
    args.push(first.operation, `${end - start}`, `${first.millis}`, `${span}`, first.terms);
  }
  return args;
}

const isAlike = ({ operation, millis, terms }: Request, next: Request | undefined): boolean =>
  next?.operation === operation && next.millis === millis && next.terms === terms;

export function parseAnswer(reply: Exclude<Reply, string>, ttl: number): Answer {
  if (typeof reply === 'number') return { status: 'granted', token: reply, ttl };
  const [status, detail, run] = reply;
  switch (status) {
    case 'granted':
      return { status, token: detail, ttl, run: `${run}`.split(' ').map(Number) };
    case 'later':
      return { status, retryIn: detail };
    case 'mismatch':
      return { status, permits: detail };
    default:
      return { status: 'taken', retryIn: detail, joined: status === 'joined' };
  }
}

export function parseNotification(line: string): Notification {
  const [event, claimId, generation = '', ...numbers] = line.trimEnd().split(' ');
  const id = Number(claimId);
  if (event !== 'granted') return { event: event === 'lost' ? event : 'wake', id };
  const [token = 0, span = 1, ttl = 0, since = 0, ...run] = numbers.map(Number);
  const grant = { status: event, token, ttl, ...(run.length > 0 && { run }) } as const;
  return { event, id, generation, grant, span, since };
}
