import type { Effect, FaultEvent, HistoryEvent } from '../history.js';
import type { Call } from './calls.js';

/** What the docs promise, with the allowances that a run needs to measure it. Times are in ms. */
export interface Limits {
  /** How long a holder with this ttl may be paused or cut off, and keep its lock. */
  tolerance(ttl: number): number;
  /** How long the store may keep a claim with this ttl after its process fell silent. */
  lifetime(ttl: number): number;
  /** How long after a fault a process may still be cut off, since it has to connect again. */
  reconnect: number;
  /** How long after a fault a call may still fail with `LockStoreError`. */
  recovery: number;
  /** How long a waiter may take to notice an outage. */
  detection: number;
  /** How long holders have to reclaim their locks after the store has lost them. */
  grace: number;
  /** The most that a request takes while all is well. */
  latency: number;
  /** A long pause ends the process's session, and with it the requests in flight. */
  hasSessions?: boolean;
}

interface Span {
  from: number;
  to: number;
}

/** What the faults did to one process. Each list is sorted, and its spans are disjoint. */
interface Exposure {
  faults: FaultEvent[];
  stalls: Span[];
  outages: Span[];
  /** Requests could fail. */
  failures: Span[];
  /** It could not count on renewing a lease. */
  silences: Span[];
  /** A wait could go on past its deadline. */
  delays: Span[];
}

/** Says what the faults of a history can excuse. */
export class Timeline {
  readonly #faults: FaultEvent[];
  readonly #exposures = new Map<string, Exposure>();

  constructor(
    history: HistoryEvent[],
    readonly limits: Limits,
  ) {
    this.#faults = history.filter((event) => event.type === 'fault').sort((a, b) => a.at - b.at);
  }

  killedAt(pid: number): number | undefined {
    return this.#of(pid).faults.find(({ effects }) => effects.includes('crash'))?.at;
  }

  /** Whether the call's lease may have ended by `time`, for a reason that the docs give. */
  mayHaveExpired(call: Call, time: number): boolean {
    const { pid, ttl, extendedTtl = ttl, holdLimit = Infinity, entered } = call;
    const { latency } = this.limits;
    if (entered !== undefined && time - this.#grantedAt(call, entered) >= holdLimit - latency) {
      return true;
    }
    const tolerance =
      Math.min(this.limits.tolerance(Math.min(ttl, extendedTtl)), holdLimit) - latency;
    // A silence that ended before the work began is no excuse: work must start on a full lease.
    return within(this.#of(pid, call.renewsInThread).silences, entered ?? call.at, time).some(
      ({ from, to }) => Math.min(to, time) - from >= tolerance,
    );
  }

  /** Whether the store may have dropped the call's lease by `time`, with no way to tell it. */
  mayBeEvicted(call: Call, time: number): boolean {
    const { faults, silences } = this.#of(call.pid);
    const { reconnect, grace, latency } = this.limits;
    return faults.some(({ effects, key, at, ms }) => {
      if (at > time || at + ms < call.at - (call.linger ?? 0)) return false;
      if (effects.includes('force-release')) return call.keys.includes(key!);
      if (!effects.includes('data-loss')) return false;
      if (call.unattended) return true;
      // A restart cuts everyone off, and the grace period starts only after that.
      const isDown = effects.includes('outage') || effects.includes('flaky');
      const start = isDown ? at + ms + reconnect : at;
      return within(silences, start, at + ms + grace).some(
        ({ from, to }) => to - Math.max(from, start) > latency,
      );
    });
  }

  /** Whether a request of the call may have failed at `time`, or at any time `since`. */
  mayHaveFailed(call: Call, time: number, since = time): boolean {
    const { grace, recovery, hasSessions } = this.limits;
    const { faults, failures } = this.#of(call.pid);
    const loss = faults.findLast(({ effects, at }) => effects.includes('data-loss') && at <= time);
    // A store takes no tickets while holders may still reclaim their locks.
    if (call.unattended && loss && time <= loss.at + loss.ms + grace + recovery) return true;
    // Redis refuses calls once it has lost its locks five times in a row, and says so.
    const isEvicting = loss?.effects.includes('eviction') && time <= loss.at + loss.ms + recovery;
    if (isEvicting && call.detail?.includes('keeps losing the locks')) return true;
    const last = within(failures, -Infinity, time).at(-1);
    if (last && this.#runningTime(call.pid, last.to, since) <= recovery) return true;
    // A pause is not the store's fault, unless it was long enough to end a session.
    return hasSessions === true && this.mayHaveExpired(call, time);
  }

  /** Whether the store was out of the call's reach at `time`, and the call must have known it. */
  knewOfOutage({ pid, at }: Call, time: number): boolean {
    const [outage] = within(this.#of(pid).outages, time, time);
    if (!outage) return false;
    const { detection, latency } = this.limits;
    return outage.from + latency < at || this.#runningTime(pid, outage.from, time) > detection;
  }

  /** The latest time at which the store may still have had a claim of the call. */
  claimEnd(call: Call): number {
    const { pid, ttl, extendedTtl = ttl, linger = 0 } = call;
    const { recovery, latency } = this.limits;
    const life = this.limits.lifetime(Math.max(ttl, extendedTtl)) + recovery;
    const ended = call.settled ?? this.killedAt(pid) ?? Infinity;
    // Only a success waits for its release.
    let end = ended + linger + (call.outcome === 'ok' && !linger ? 0 : 2 * latency);
    for (const { effects, at, ms } of this.#of(pid).faults) {
      const reach = effects.includes('data-loss') ? end + life : end;
      if (effects.length === 0 || at > reach || at + ms + recovery < ended) continue;
      // A stall only puts the release off. Other faults may lose it.
      const isStall = effects.includes('stall');
      end = Math.max(end, at + ms + (isStall ? 2 * latency : life));
    }
    return end;
  }

  /** How much of this time the process ran, reached its store and met no grace period. */
  healthyTime(pid: number, start: number, end: number): number {
    const { delays, faults } = this.#of(pid);
    // A grace period starts only when someone notices the loss.
    const losses = faults.filter(({ effects, at }) => effects.includes('data-loss') && at < end);
    return timeOutside(delays, start, end) - losses.length * this.limits.grace;
  }

  /** `maxHold` and a fixed lease count from the grant, and a stall can come between it and the work. */
  #grantedAt({ pid, at }: Call, entered: number): number {
    const [stall] = within(this.#of(pid).stalls, entered - this.limits.latency, entered);
    return Math.max(at, Math.min(entered, stall?.from ?? entered));
  }

  #runningTime(pid: number, start: number, end: number): number {
    return timeOutside(this.#of(pid).stalls, start, end);
  }

  #of(pid: number, inThread = false): Exposure {
    const name = `${pid} ${inThread}`;
    let exposure = this.#exposures.get(name);
    if (exposure) return exposure;
    const faults = this.#faults.filter(
      (fault) => (fault.pid ?? pid) === pid && !(inThread && fault.mainThreadOnly),
    );
    const spans = (extra: number, ...wanted: Effect[]) =>
      faults
        .filter(({ effects }) => effects.some((effect) => wanted.includes(effect)))
        .map(({ at, ms }) => ({ from: at, to: at + ms + extra }));
    const { reconnect, recovery, latency } = this.limits;
    exposure = {
      delays: merge([...spans(0, 'stall'), ...spans(recovery, 'outage', 'flaky')]),
      faults,
      stalls: merge(spans(0, 'stall')),
      outages: merge(spans(0, 'outage')),
      failures: merge(spans(0, 'outage', 'flaky')),
      // A gap that is too short for one renewal does not end a silence.
      silences: merge([...spans(0, 'stall'), ...spans(reconnect, 'outage', 'flaky')], latency),
    };
    this.#exposures.set(name, exposure);
    return exposure;
  }
}

const within = (spans: Span[], start: number, end: number) =>
  spans.filter(({ from, to }) => from <= end && to >= start);

const timeOutside = (spans: Span[], start: number, end: number) =>
  within(spans, start, end).reduce(
    (rest, { from, to }) => rest - Math.max(0, Math.min(to, end) - Math.max(from, start)),
    end - start,
  );

function merge(spans: Span[], gap = 0): Span[] {
  const merged: Span[] = [];
  for (const { from, to } of spans.sort((a, b) => a.from - b.from)) {
    const last = merged.at(-1);
    if (last && from <= last.to + gap) last.to = Math.max(last.to, to);
    else merged.push({ from, to });
  }
  return merged;
}
