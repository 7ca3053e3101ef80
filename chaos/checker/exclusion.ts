import type { HistoryEvent } from '../history.js';
import { ancestorsOf, byKey, type Call, type Calls, ownersOf, type Violation } from './calls.js';
import type { Timeline } from './timeline.js';

const byEntry = (a: Call, b: Call) => a.entered! - b.entered!;

/** A holder may overlap with others only if a fault cost it its lease, and it is told so. */
export function* overlaps(calls: Calls, timeline: Timeline): Iterable<Violation> {
  const leftAt = (call: Call) => call.left ?? timeline.killedAt(call.pid) ?? Infinity;
  const isExcused = (call: Call, time: number) =>
    ownersOf(call, calls).some(
      (owner) =>
        timeline.mayBeEvicted(owner, time) ||
        (call.outcome !== 'ok' && timeline.mayHaveExpired(owner, time)),
    );

  const entries = [...calls.values()].filter((call) => call.entered! <= leftAt(call));
  for (const [key, entrants] of byKey(entries.sort(byEntry))) {
    let holders: Call[] = [];
    for (const call of entrants) {
      const time = call.entered!;
      const others = holders.filter((holder) => leftAt(holder) > time);
      holders = [...others, call];
      if (mayEnter(key, call, others, calls) || isExcused(call, time)) continue;
      const rightful = others.filter((other) => !isExcused(other, time));
      // A degraded lock excludes only within its process.
      const local = rightful.filter(({ pid }) => pid === call.pid);
      const stored = rightful.filter(({ degraded }) => !degraded && !call.degraded);
      const rivals = [stored, local].find((group) => !mayEnter(key, call, group, calls));
      if (!rivals) continue;
      const names = [...rivals, call].map(({ id, outcome }) => `${id} (${outcome ?? 'open'})`);
      yield { type: 'overlap', message: `${names.join(', ')} held ${key} together` };
    }
  }
}

/** Stated anew here, since the library's own admission rule is among the things under test. */
function mayEnter(key: string, call: Call, holders: Call[], calls: Calls): boolean {
  if (holders.length === 0) return true;
  const ancestors = ancestorsOf(call, calls);
  const others = holders.filter((holder) => !ancestors.includes(holder));
  if (call.reads?.includes(key)) return others.every(({ reads }) => reads?.includes(key));
  if (others.some(({ reads }) => reads?.includes(key))) return false;
  // A nested call uses the permits of the call around it.
  const outermost = others.filter(
    (one) => !ancestorsOf(one, calls).some((a) => others.includes(a)),
  );
  return (
    [...outermost, call].reduce((sum, { weight = 1 }) => sum + weight, 0) <= (call.permits ?? 1)
  );
}

type Write = Extract<HistoryEvent, { type: 'write' }>;

/** Leaves out holders that may have been evicted before they entered, and so came out of turn. */
export function fencedWrites(history: HistoryEvent[], calls: Calls, timeline: Timeline): Write[] {
  const wasInTurn = (call: Call) => !timeline.mayBeEvicted(call, call.entered!);
  return history
    .filter((event) => event.type === 'write')
    .filter(({ id }) => wasInTurn(calls.get(id)!));
}

/** The resource refuses a token below the highest it has seen. That must stop every old holder. */
export function* staleWrites(writes: Write[], calls: Calls): Iterable<Violation> {
  const resources = new Map<string, { token: number; writer: Call }>();
  for (const { id, key, token } of writes) {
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
export function* tokensOutOfOrder(writes: Write[], calls: Calls): Iterable<Violation> {
  const latest = new Map<string, Write>();
  for (const write of writes.toSorted((a, b) => byEntry(calls.get(a.id)!, calls.get(b.id)!))) {
    const last = latest.get(write.key);
    latest.set(write.key, write);
    if (last && last.id !== write.id && write.token <= last.token) {
      const message = `${write.key} gave token ${write.token} to ${write.id} after ${last.token} to ${last.id}`;
      yield { type: 'token-order', message };
    }
  }
}
