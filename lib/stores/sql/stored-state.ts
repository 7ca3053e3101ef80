import type { Access } from '../../contract/store.js';

/** Times and durations in this file are µs, and times are on the server's clock. */
export interface Session {
  readonly host: string;
  readonly pid: number;
  /** When its waiters count as dead, unless its heartbeat says otherwise. */
  readonly aliveUntil: number;
}

interface Entry extends Access {
  readonly session: string;
  readonly id: number;
  readonly since: number;
}

export interface Waiter extends Entry {
  readonly ttl: number;
  readonly tokenSpan: number;
}

export interface Holder extends Entry {
  readonly token: number;
  expires: number;
  /** The hold ends as soon as this row of the pins table is found unlocked. */
  pin?: string;
}

export interface StoredState {
  /** The highest token given out. */
  token: number;
  readonly sessions: Map<string, Session>;
  holders: Holder[];
  waiters: Waiter[];
}

// Format 1. Entries are tuples, since a long queue is read and written with every change.
type SessionTuple = [name: string, host: string, pid: number, aliveUntil: number];
type EntryTuple = [session: number, id: number, permitsOrZeroToRead: number, since: number];
type HolderTuple = [...EntryTuple, token: number, expires: number, pin?: string];
type WaiterTuple = [...EntryTuple, ttl: number, tokenSpan: number];
type StateTuple = [token: number, SessionTuple[], HolderTuple[], WaiterTuple[]];

/** The text is ASCII, which every connection's character set leaves as it is. */
export function encodeState({ token, sessions, holders, waiters }: StoredState): string {
  const places = new Map<string, number>();
  const place = (session: string): number =>
    places.get(session) ?? places.set(session, places.size).size - 1;
  const sharing = ({ mode, permits }: Access) => (mode === 'read' ? 0 : permits);

  const held = holders.map((holder): HolderTuple => {
    const { session, id, since, token, expires, pin } = holder;
    const tuple: HolderTuple = [place(session), id, sharing(holder), since, token, expires];
    if (pin) tuple.push(pin);
    return tuple;
  });
  const queued = waiters.map((waiter): WaiterTuple => {
    const { session, id, since, ttl, tokenSpan } = waiter;
    return [place(session), id, sharing(waiter), since, ttl, tokenSpan];
  });
  const known = [...places.keys()].map((name): SessionTuple => {
    const { host, pid, aliveUntil } = sessions.get(name) as Session;
    return [name, encodeURIComponent(host), pid, aliveUntil];
  });
  return JSON.stringify([token, known, held, queued] satisfies StateTuple);
}

export function decodeState(text: string | undefined): StoredState {
  if (text === undefined) return { token: 0, sessions: new Map(), holders: [], waiters: [] };
  const [token, known, held, queued] = JSON.parse(text) as StateTuple;
  const nameAt = (place: number) => (known[place] as SessionTuple)[0];
  const modeOf = (sharing: number) => (sharing === 0 ? 'read' : 'write');
  return {
    token,
    sessions: new Map(
      known.map(([name, host, pid, aliveUntil]) => [
        name,
        { host: decodeURIComponent(host), pid, aliveUntil },
      ]),
    ),
    holders: held.map(([place, id, sharing, since, token, expires, pin]) => {
      const [session, mode, permits] = [nameAt(place), modeOf(sharing), sharing || 1] as const;
      return { session, id, mode, permits, since, token, expires, pin };
    }),
    waiters: queued.map(([place, id, sharing, since, ttl, tokenSpan]) => {
      const [session, mode, permits] = [nameAt(place), modeOf(sharing), sharing || 1] as const;
      return { session, id, mode, permits, since, ttl, tokenSpan };
    }),
  };
}
