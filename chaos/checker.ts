import type { CallEvent, HistoryEvent } from './history.js';

export interface Violation {
  type:
    | 'overlap'
    | 'stale-write'
    | 'token-order'
    | 'leftover'
    | 'unsettled'
    | 'unexpected-outcome'
    | 'crash';
  message: string;
}

interface Call extends CallEvent {
  entered?: number;
  left?: number;
  outcome?: string;
}

const EXPECTED_OUTCOMES = ['ok', 'cancelled', 'LOCK_BUSY', 'LOCK_STORE', 'LOCK_LOST'];

/** Everything in the history that a correct lock would not have allowed. */
export function check(history: HistoryEvent[]): Violation[] {
  const calls = callsOf(history);
  return [
    ...overlaps(calls),
    ...staleWrites(history, calls),
    ...tokensOutOfOrder(history, calls),
    ...badEndings(history, calls),
  ];
}

function callsOf(history: HistoryEvent[]): Map<string, Call> {
  const calls = new Map<string, Call>();
  for (const event of history) {
    if (event.type === 'call') calls.set(event.id, { ...event });
    if (event.type === 'enter') calls.get(event.id)!.entered = event.at;
    if (event.type === 'settle') {
      Object.assign(calls.get(event.id)!, { outcome: event.outcome, left: event.left });
    }
  }
  return calls;
}

const byEntry = (a: Call, b: Call) => a.entered! - b.entered!;

/** A holder that was told of its loss may overlap with others. Those that succeeded may not. */
function* overlaps(calls: Map<string, Call>): Iterable<Violation> {
  const successes = [...calls.values()].filter(({ outcome }) => outcome === 'ok').sort(byEntry);
  const holdersByKey = new Map<string, Call[]>();
  for (const call of successes) {
    for (const key of call.keys) {
      const others = (holdersByKey.get(key) ?? []).filter(({ left }) => left! > call.entered!);
      const holders = [...others, call];
      holdersByKey.set(key, holders);
      // Stated anew here, since the library's own admission rule is among the things under test.
      const writers = holders.filter(({ mode }) => mode === 'write').length;
      if (writers === 0 || (writers === holders.length && writers <= call.permits)) continue;
      const ids = holders.map(({ id }) => id).join(', ');
      yield { type: 'overlap', message: `${ids} held ${key} together, and all reported success` };
    }
  }
}

/** The resource refuses a token below the highest it has seen. That must stop every old holder. */
function* staleWrites(history: HistoryEvent[], calls: Map<string, Call>): Iterable<Violation> {
  const resources = new Map<string, { token: number; writer: Call }>();
  for (const event of history) {
    if (event.type !== 'write') continue;
    const { id, key, token } = event;
    const writer = calls.get(id)!;
    const last = resources.get(key);
    if (last && token < last.token) continue;
    resources.set(key, { token, writer });
    if (last && byEntry(writer, last.writer) < 0) {
      const message = `${key} accepted token ${token} of ${id} after the later ${last.writer.id} had written with ${last.token}`;
      yield { type: 'stale-write', message };
    }
  }
}

/** Finds a token that failed to grow even where no write happened to expose it. */
function* tokensOutOfOrder(history: HistoryEvent[], calls: Map<string, Call>): Iterable<Violation> {
  const writes = history.filter((event) => event.type === 'write');
  const latest = new Map<string, (typeof writes)[number]>();
  for (const write of writes.sort((a, b) => byEntry(calls.get(a.id)!, calls.get(b.id)!))) {
    const last = latest.get(write.key);
    latest.set(write.key, write);
    if (last && last.id !== write.id && write.token <= last.token) {
      const message = `${write.key} gave token ${write.token} to ${write.id} after ${last.token} to ${last.id}`;
      yield { type: 'token-order', message };
    }
  }
}

function* badEndings(history: HistoryEvent[], calls: Map<string, Call>): Iterable<Violation> {
  const killed = new Set<number | undefined>();
  for (const event of history) {
    if (event.type === 'fault' && event.fault === 'kill') killed.add(event.pid);
    if (event.type === 'crash') {
      yield { type: 'crash', message: `Worker ${event.pid} ${event.reason}` };
    }
    if (event.type === 'leftover') {
      yield { type: 'leftover', message: `${event.key} is left: ${JSON.stringify(event.state)}` };
    }
  }
  for (const { id, pid, kind, outcome, left } of calls.values()) {
    if (outcome === undefined) {
      if (!killed.has(pid)) yield { type: 'unsettled', message: `${id} (${kind}) never settled` };
    } else if (!EXPECTED_OUTCOMES.includes(outcome)) {
      yield { type: 'unexpected-outcome', message: `${id} (${kind}) ended with ${outcome}` };
    } else if (outcome !== 'LOCK_LOST' && (outcome === 'ok') !== (left !== undefined)) {
      const message = `${id} (${kind}) ended with ${outcome}, but its work did${left ? '' : ' not'} run`;
      yield { type: 'unexpected-outcome', message };
    }
  }
}
