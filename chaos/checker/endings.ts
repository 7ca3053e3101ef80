import type { HistoryEvent } from '../history.js';
import { type Calls, nameOf, type Violation } from './calls.js';
import type { Timeline } from './timeline.js';

const EXPECTED_OUTCOMES = ['ok', 'cancelled', 'deadlock', 'LOCK_BUSY', 'LOCK_STORE', 'LOCK_LOST'];

/** Every call settles with an outcome that says whether its work ran, and leaves nothing behind. */
export function* badEndings(
  history: HistoryEvent[],
  calls: Calls,
  timeline: Timeline,
): Iterable<Violation> {
  for (const event of history) {
    if (event.type === 'crash') {
      yield { type: 'crash', message: `Worker ${event.pid} ${event.reason}` };
    }
    if (event.type === 'anomaly') yield { type: 'unexpected-outcome', message: event.message };
    if (event.type === 'leftover') {
      yield { type: 'leftover', message: `${event.key} is left: ${JSON.stringify(event.state)}` };
    }
  }
  for (const call of calls.values()) {
    const { pid, outcome, left } = call;
    const waitEnd = call.entered ?? call.settled;
    if (
      waitEnd !== undefined &&
      timeline.healthyTime(pid, call.at, waitEnd) >
        (call.longestWait ?? Infinity) + timeline.limits.latency
    ) {
      yield {
        type: 'overdue',
        message: `${nameOf(call)} waited ${Math.round(waitEnd - call.at)} ms`,
      };
    }
    if (outcome === 'ended') continue;
    if (outcome === undefined) {
      if (timeline.killedAt(pid) !== undefined) continue;
      yield { type: 'unsettled', message: `${nameOf(call)} never settled` };
    } else if (!EXPECTED_OUTCOMES.includes(outcome)) {
      const message = `${nameOf(call)} ended with ${[outcome, call.detail].join(' ').trim()}`;
      yield { type: 'unexpected-outcome', message };
    } else if (outcome !== 'LOCK_LOST' && (outcome === 'ok') !== (left !== undefined)) {
      const message = `${nameOf(call)} ended with ${outcome}, but its work did${left ? '' : ' not'} run`;
      yield { type: 'unexpected-outcome', message };
    }
  }
}
