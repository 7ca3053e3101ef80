import { weightOf } from '../../../contract/admission.js';
import { WAITER_TTL } from '../../../contract/store.js';
import { MICROS } from './entries.js';
import type { Entry, Holder, Owner, Waiter } from './entries.js';
import { KeyState } from './key-state.js';
import type { Moment } from './key-state.js';

// Format 1, as docs/stores/sql.md describes it. Release 0.1.0 shares rows with this one in a rolling
// deploy. It copies `claim` and `sharing` as they are, so all that it must not drop goes in those.
type Extras = Pick<Holder, 'note' | 'annotation' | 'ticket'> & Pick<Waiter, 'backlog'>;
type ClaimField = number | [id: number, Extras];
type SharingField = number | [permits: number, weight: number];
type SessionTuple = [name: string, host: string, pid: number, aliveUntil: number];
type EntryTuple = [session: number, claim: ClaimField, sharing: SharingField, since: number];
type HolderTuple = [...EntryTuple, token: number, expires: number, pin?: string];
type WaiterTuple = [...EntryTuple, ttl: number, tokenSpan: number];
type StateTuple = [
  token: number,
  SessionTuple[],
  HolderTuple[],
  WaiterTuple[],
  KeyState['eviction']?,
];

/** A key's state as one record holds it. */
export class StoredState extends KeyState {
  /** By session: when its waiters count as dead, unless its heartbeat says otherwise. */
  readonly aliveUntil = new Map<string, number>();
  /** The length of the record that this was read from. */
  readonly size: number;
  /** The waiters that it listed. */
  readonly storedWaiters: readonly Waiter[];

  constructor(value: string | undefined, moment: Moment) {
    super(moment);
    this.size = value?.length ?? 0;
    if (value !== undefined) this.decode(JSON.parse(value) as StateTuple);
    this.storedWaiters = [...this.waiters.values()];
    this.advance(moment);
  }

  get entries(): Entry[] {
    return [...this.holders.values(), ...this.waiters.values()];
  }

  /** From then on the record says nothing that the clock does not. */
  get expiresAt(): number {
    const kept = Math.max(this.token, this.eviction?.[1] ?? 0);
    if (this.isIdle) return kept;
    let freeAt = this.now;
    for (const { expires } of this.holders.values()) freeAt = Math.max(freeAt, expires);
    return Math.max(kept, this.waiters.size > 0 ? freeAt + WAITER_TTL * MICROS : freeAt);
  }

  encode(): string {
    const sessions: SessionTuple[] = [];
    const indexes = new Map<string, number>();
    const indexOf = ({ session, host, pid }: Owner): number => {
      if (!indexes.has(session)) {
        indexes.set(session, sessions.length);
        sessions.push([session, toAscii(host), pid, this.aliveUntil.get(session) ?? 0]);
      }
      return indexes.get(session) as number;
    };
    // A reader that knows no weights must admit no one beside any of these.
    const isWeighted = this.entries.some((entry) => weightOf(entry) > 1);
    const encodeEntry = (entry: Entry): EntryTuple => {
      const { owner, mode, permits, since } = entry;
      const sharing: SharingField = isWeighted ? [permits, weightOf(entry)] : permits;
      return [indexOf(owner), encodeClaim(entry), mode === 'read' ? 0 : sharing, since];
    };

    const holders = Array.from(this.holders.values(), (holder): HolderTuple => {
      const tuple: HolderTuple = [...encodeEntry(holder), holder.token, holder.expires];
      if (holder.pin) tuple.push(holder.pin);
      return tuple;
    });
    const waiters = Array.from(this.waiters.values(), (waiter): WaiterTuple => {
      return [...encodeEntry(waiter), waiter.ttl, waiter.tokenSpan];
    });
    const state: StateTuple = [this.token, sessions, holders, waiters];
    if (this.eviction) state.push(this.eviction);
    return JSON.stringify(state);
  }

  private decode([token, sessions, holders, waiters, eviction]: StateTuple): void {
    this.token = token;
    if (eviction && eviction[1] > this.now) this.eviction = eviction;
    const owners = sessions.map(([session, host, pid, aliveUntil]): Owner => {
      this.aliveUntil.set(session, aliveUntil);
      return { session, host: decodeURIComponent(host), pid };
    });
    const decodeEntry = ([index, claim, sharing, since]: HolderTuple | WaiterTuple) => {
      const [id, extras] = typeof claim === 'number' ? [claim] : claim;
      const [permits, weight] = typeof sharing === 'number' ? [sharing || 1] : sharing;
      const [owner, mode] = [owners[index] as Owner, sharing === 0 ? 'read' : 'write'] as const;
      const entry: Entry & Extras = { owner, id, mode, permits, weight, since };
      return extras ? Object.assign(entry, mapTexts(extras, decodeURIComponent)) : entry;
    };
    for (const tuple of holders) {
      const [, , , , token, expires, pin] = tuple;
      this.addHolder(Object.assign(decodeEntry(tuple), { token, expires, pin }));
    }
    for (const tuple of waiters) {
      const [, , , , ttl, tokenSpan] = tuple;
      this.addWaiter(Object.assign(decodeEntry(tuple), { ttl, tokenSpan }));
    }
  }
}

function encodeClaim(entry: Entry & Extras): ClaimField {
  const { id, note, annotation, ticket, backlog } = entry;
  const isPlain = (note ?? annotation ?? ticket ?? backlog) === undefined;
  return isPlain ? id : [id, mapTexts(entry, toAscii)];
}

function mapTexts(extras: Extras, convert: (text: string) => string): Extras {
  const { note, annotation, ticket, backlog } = extras;
  return {
    note: note && convert(note),
    annotation: annotation && convert(annotation),
    ticket,
    backlog,
  };
}

/** Every character set leaves ASCII as it is. */
const toAscii = (text: string): string => encodeURIComponent(text.toWellFormed());
