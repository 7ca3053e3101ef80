import { systemClock } from '../../../core/clock.js';
import type { ReplicaInfo } from '../commands/server-info.js';

/** Counts of a primary's replicas. */
export interface Census {
  /** Those that grants wait for. */
  readonly inSync: number;
  /** Those, and the ones that are behind but have shown that they still follow this primary. */
  readonly following: number;
  /** All that are connected and not silent. */
  readonly present: number;
  /** Those of them that have been sent the whole data set. */
  readonly online: number;
  /** The least time in ms for which the silent ones are known to have been so. */
  readonly silentFor: number;
}

/** Replicas acknowledge every second, so one that has not for this long is out of touch. */
const SILENCE = 3000;

/** One that copies or loads the data set sends no acknowledgements. */
export const isSyncing = ({ isOnline, offset }: ReplicaInfo): boolean => !isOnline || offset === 0;

export const isSilent = (replica: ReplicaInfo): boolean =>
  !isSyncing(replica) && replica.silentFor >= SILENCE;

/** Tracks which replicas of one primary keep up, like Kafka's set of in-sync replicas. */
export class InSyncSet {
  /** By address: when each fell behind, and its offset then. */
  private behind = new Map<string, { since: number; offset: number }>();
  private lastPrimaryOffset = 0;

  /** @param acknowledged How many answered a WAIT that has just timed out. */
  update(replicas: ReplicaInfo[], primaryOffset: number, acknowledged = Infinity): Census {
    const now = systemClock.now();
    const present = replicas.filter((one) => !isSilent(one)).sort((a, b) => b.offset - a.offset);
    const behind: typeof this.behind = new Map();
    let [inSync, unproven] = [present.length, 0];
    for (const [rank, replica] of present.entries()) {
      const { address, offset } = replica;
      const known = this.behind.get(address);
      const keepsUp = !known || this.hasCaughtUp(replica, known.offset, primaryOffset);
      if (replica.isOnline && rank < acknowledged && keepsUp) continue;
      const mark = known ?? { since: now, offset };
      behind.set(address, mark);
      inSync--;
      // Until then it may as well be cut off, with the silence not yet showing.
      const isFollowing = isSyncing(replica) || offset > mark.offset || now - mark.since > SILENCE;
      if (!isFollowing) unproven++;
    }
    this.behind = behind;
    this.lastPrimaryOffset = primaryOffset;
    const silences = replicas.filter(isSilent).map(({ silentFor }) => silentFor - 1000);
    return {
      inSync,
      following: present.length - unproven,
      present: present.length,
      online: present.filter(({ isOnline }) => isOnline).length,
      silentFor: silences.length > 0 ? Math.min(...silences) : 0,
    };
  }

  private hasCaughtUp({ offset }: ReplicaInfo, offsetBefore: number, primaryOffset: number) {
    if (offset === 0) return primaryOffset === 0;
    // One that has just loaded the data gets a try at once.
    return offsetBefore === 0 || offset >= this.lastPrimaryOffset;
  }
}
