import type { CallEvent, HistoryEvent } from '../history.js';

export interface Violation {
  type:
    | 'overlap'
    | 'stale-write'
    | 'token-order'
    | 'groundless-loss'
    | 'groundless-store-error'
    | 'false-busy'
    | 'false-deadlock'
    | 'leftover'
    | 'overdue'
    | 'unsettled'
    | 'unexpected-outcome'
    | 'crash';
  message: string;
}

/** All that the history says about one call. */
export interface Call extends CallEvent {
  entered?: number;
  degraded?: boolean;
  left?: number;
  settled?: number;
  outcome?: string;
  detail?: string;
}

export type Calls = ReadonlyMap<string, Call>;

export function callsOf(history: HistoryEvent[]): Calls {
  const calls = new Map<string, Call>();
  for (const event of history) {
    if (event.type === 'call') calls.set(event.id, { ...event });
    if (event.type === 'enter') {
      Object.assign(calls.get(event.id)!, { entered: event.at, degraded: event.degraded });
    }
    if (event.type === 'leave') calls.get(event.id)!.left = event.at;
    if (event.type === 'settle') {
      const { at: settled, outcome, detail } = event;
      Object.assign(calls.get(event.id)!, { settled, outcome, detail });
    }
  }
  return calls;
}

/** Each key's calls, in the order given. */
export function byKey(calls: Iterable<Call>): Map<string, Call[]> {
  const groups = new Map<string, Call[]>();
  for (const call of calls) {
    for (const key of call.keys) {
      if (groups.has(key)) groups.get(key)!.push(call);
      else groups.set(key, [call]);
    }
  }
  return groups;
}

/** The calls whose holds `call` may re-enter. */
export function ancestorsOf({ within = [], reentrant = true }: Call, calls: Calls): Call[] {
  return reentrant ? within.flatMap((id) => calls.get(id) ?? []) : [];
}

/** The calls whose leases `call` may rest on: itself, and those that it re-enters. */
export function ownersOf(call: Call, calls: Calls): Call[] {
  const sharesKey = ({ keys }: Call) => keys.some((key) => call.keys.includes(key));
  return [call, ...ancestorsOf(call, calls).filter(sharesKey)];
}

export const nameOf = ({ id, kind }: Call): string => `${id} (${kind})`;
