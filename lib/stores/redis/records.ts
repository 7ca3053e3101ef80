import { weightOf } from '../../contract/admission.js';
import type { Claim, LockHolder, LockWaiter } from '../../contract/store.js';

/** Who made a claim. It is stored as JSON, which keeps a note's text apart from the record's. */
type Origin = [pid: number, host: string, note?: string];

/** A holder or a waiter, as a record in the hash describes it. */
export type StoredClaim = { readonly name: string } & (
  | { readonly holder: LockHolder; readonly waiter?: undefined }
  | { readonly waiter: LockWaiter; readonly holder?: undefined }
);

const RECORD = /^(\S+) (\S+) (\d+) (\d+) ([rw])(\d+) (\d+) \d+ ([^\n]*)(?:\n(.*))?$/s;

/** The end of a record: what its claim asks for, and who made it. */
export const formatTerms = (access: string, weight: number, span: number, origin: string): string =>
  `${access} ${weight} ${span} ${origin}`;

export const formatOrigin = (...origin: Origin): string => JSON.stringify(origin);

/** Returns a function that gives the terms of one process's claims. */
export function termsFor(pid: number, host: string): (claim: Claim) => string {
  const usualOrigin = formatOrigin(pid, host);
  const plain = formatTerms('w1', 1, 1, usualOrigin);
  return (claim) => {
    const { mode, permits, tokenSpan, note } = claim;
    if (mode === 'write' && permits === 1 && tokenSpan === 1 && !note) return plain;
    const origin = note ? formatOrigin(pid, host, note) : usualOrigin;
    return formatTerms(`${mode[0]}${permits}`, weightOf(claim), tokenSpan, origin);
  };
}

/** Gives nothing for the head of a list. `now` is the server's time. */
export function parseRecord(record: string, now: number): StoredClaim | undefined {
  const [, name, token, time, since, mode, permits, weight, origin, annotation] =
    RECORD.exec(record) ?? [];
  if (!name || !origin) return undefined;
  const [pid, host, note] = JSON.parse(origin) as Origin;
  const waiter: LockWaiter = {
    host,
    pid,
    mode: mode === 'r' ? 'read' : 'write',
    age: Math.max(0, now - Number(since)),
    ...(note && { note }),
    ...(permits !== '1' && { permits: Number(permits), weight: Number(weight) }),
    // The name of a ticket is a secret, and a lingering claim has ended.
    ...(/^\w+:\d+$/.test(name) && { claim: name }),
  };
  if (Number.isNaN(Number(token))) return { name, waiter };
  const lease = { token: Number(token), timeLeft: Number(time) - now };
  return { name, holder: { ...waiter, ...lease, ...(annotation && { annotation }) } };
}
