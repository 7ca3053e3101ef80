import {
  ancestorsOf,
  byKey,
  type Call,
  type Calls,
  nameOf,
  ownersOf,
  type Violation,
} from './calls.js';
import type { Timeline } from './timeline.js';

/** A lock is lost only when its holder was paused or cut off for longer than the docs allow. */
export function* groundlessLosses(calls: Calls, timeline: Timeline): Iterable<Violation> {
  for (const call of calls.values()) {
    if (call.outcome !== 'LOCK_LOST') continue;
    const time = call.settled!;
    const hasCause = (owner: Call) =>
      timeline.mayHaveExpired(owner, time) || timeline.mayBeEvicted(owner, time);
    if (ownersOf(call, calls).some(hasCause)) continue;
    const message = `${nameOf(call)} lost its lock, though no fault lasted long enough for that`;
    yield { type: 'groundless-loss', message };
  }
}

/** The store is blamed only during a fault, or while the process recovers from one. */
export function* groundlessStoreErrors(calls: Calls, timeline: Timeline): Iterable<Violation> {
  for (const call of calls.values()) {
    const type = 'groundless-store-error';
    if (call.outcome === 'LOCK_STORE' && !timeline.mayHaveFailed(call, call.settled!)) {
      yield { type, message: `${nameOf(call)} blamed a healthy store: ${call.detail}` };
    }
    const fellBack = (owner: Call) => timeline.mayHaveFailed(owner, call.entered!, owner.at);
    if (call.degraded && ![call, ...ancestorsOf(call, calls)].some(fellBack)) {
      yield { type, message: `${nameOf(call)} fell back to a local lock on a healthy store` };
    }
  }
}

/** "Busy" means that the store was there, that someone else had the key, and that time ran out. */
export function* falseBusy(calls: Calls, timeline: Timeline): Iterable<Violation> {
  const { contended, heldLocally } = findContention(calls, timeline);
  for (const call of calls.values()) {
    if (call.outcome !== 'LOCK_BUSY') continue;
    const took = call.settled! - call.at;
    const problem =
      (took < call.wait - 1 && `after ${Math.round(took)} ms of a wait of ${call.wait}`) ||
      (!contended.has(call) && 'though no other call can have had its key') ||
      (timeline.knewOfOutage(call, call.settled!) && !heldLocally(call) && 'during an outage');
    if (problem) yield { type: 'false-busy', message: `${nameOf(call)} was "busy" ${problem}` };
  }
}

function findContention(calls: Calls, timeline: Timeline) {
  const groups = byKey([...calls.values()].sort((a, b) => a.at - b.at));
  const contended = new Set<Call>();
  for (const group of groups.values()) {
    let takenUntil = -Infinity;
    for (const [index, call] of group.entries()) {
      const nextAt = group[index + 1]?.at ?? Infinity;
      if (takenUntil >= call.at || nextAt <= call.settled!) contended.add(call);
      takenUntil = Math.max(takenUntil, timeline.claimEnd(call));
    }
  }
  // A process needs no store to know that a key is in its own hands. A call with several keys
  // holds some of them while it waits, and one that has `ended` may have held unseen.
  const heldFrom = ({ keys, at, outcome, entered }: Call) =>
    keys.length > 1 ? at : (entered ?? (outcome === 'ended' ? at : Infinity));
  const heldLocally = (call: Call) =>
    call.keys
      .flatMap((key) => groups.get(key)!)
      .filter((other) => other !== call && other.pid === call.pid)
      .some(
        (other) =>
          heldFrom(other) <= call.settled! + timeline.limits.latency &&
          !(other.settled! + (other.linger ?? 0) < call.at),
      );
  return { contended, heldLocally };
}
