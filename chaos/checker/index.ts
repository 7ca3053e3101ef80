import type { HistoryEvent } from '../history.js';
import { callsOf, type Violation } from './calls.js';
import { falseBusy, groundlessLosses, groundlessStoreErrors } from './causes.js';
import { falseDeadlocks } from './deadlocks.js';
import { badEndings } from './endings.js';
import { fencedWrites, overlaps, staleWrites, tokensOutOfOrder } from './exclusion.js';
import { type Limits, Timeline } from './timeline.js';

export type { Limits, Violation };

/** Everything in the history that a correct lock would not have allowed. */
export function check(history: HistoryEvent[], limits: Limits): Violation[] {
  const calls = callsOf(history);
  const timeline = new Timeline(history, limits);
  const writes = fencedWrites(history, calls, timeline);
  return [
    ...overlaps(calls, timeline),
    ...staleWrites(writes, calls),
    ...tokensOutOfOrder(writes, calls),
    ...groundlessLosses(calls, timeline),
    ...groundlessStoreErrors(calls, timeline),
    ...falseBusy(calls, timeline),
    ...falseDeadlocks(calls, timeline),
    ...badEndings(history, calls, timeline),
  ];
}
