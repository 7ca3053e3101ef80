import type { Answer } from '../../../contract/store.js';
import type { Refusal } from './tally.js';

/** No server announces a release, so waiters poll, each at a pace of its own. */
const nextPoll = (): number => 10 + Math.random() * 40;

/** What the refusals that defeated an acquire add up to. */
export function answerTo(refusals: Refusal[]): Answer {
  const waits = (reason: Refusal[0]): number[] =>
    refusals.filter(([given]) => given === reason).map(([, wait = Infinity]) => wait + 1);

  const taken = [...waits('taken'), ...waits('yield')];
  if (taken.length > 0) return { status: 'taken', retryIn: Math.min(nextPoll(), ...taken) };
  const later = waits('later');
  return later.length > 0
    ? { status: 'later', retryIn: Math.min(...later) }
    : { status: 'foreign' };
}

/** Whether the vote may have been split among contenders, none of whom won. */
export function isSplit(refusals: Refusal[], majority: number): boolean {
  const holders = refusals.filter(([reason]) => reason === 'taken').map(([, , holder]) => holder);
  const hasWon = (holder?: string) =>
    holders.filter((other) => other === holder).length >= majority;
  return holders.length > 0 && !holders.some(hasWon);
}
