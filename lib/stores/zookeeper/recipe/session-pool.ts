import { LockUsageError } from '../../../core/errors.js';
import type { LockSession } from './lock-session.js';

/** Servers take 60 connections from one address by default. */
export const MAX_SESSIONS = 8;

/** An earlier session takes claims again once it is this empty. */
const REUSE_LOAD = 0.5;

/** Spreads claims over as many sessions as their quotas need. Nearly always that is one. */
export class SessionPool {
  /** It stays open, and does all work that belongs to no claim. */
  readonly first: LockSession;
  private readonly sessions: LockSession[];
  private readonly closing = new Set<Promise<void>>();
  /** Claims stay with one session while they can, since only that keeps a burst in its order. */
  private current: LockSession;

  constructor(private readonly open: () => LockSession) {
    this.first = this.current = open();
    this.sessions = [this.first];
  }

  /** A session with room for a path of this size. */
  sessionFor(bytes: number): LockSession {
    const hasRoom = ({ claimQuota }: LockSession) => claimQuota.fits(bytes);
    if (this.first.claimQuota.load < REUSE_LOAD) this.current = this.first;
    if (!hasRoom(this.current)) this.current = this.sessions.find(hasRoom) ?? this.add();
    return this.current;
  }

  /** Deletes idle directories, and closes the further sessions that have nothing left. */
  async cleanUp(): Promise<void> {
    const cleanUpOne = async (session: LockSession) => {
      await session.directories.removeIdle();
      const index = this.sessions.indexOf(session);
      if (index <= 0 || !session.directories.isEmpty) return;
      this.sessions.splice(index, 1);
      if (this.current === session) this.current = this.first;
      const closed = session.close().finally(() => this.closing.delete(closed));
      this.closing.add(closed);
    };
    await Promise.all(this.sessions.map(cleanUpOne));
  }

  async close(): Promise<void> {
    const open = this.sessions.splice(0);
    await Promise.all([...this.closing, ...open.map((session) => session.close())]);
  }

  private add(): LockSession {
    if (this.sessions.length === 0) throw new Error('The connection to ZooKeeper is closed');
    if (this.sessions.length === MAX_SESSIONS) {
      const count = this.sessions.reduce((sum, { contenders }) => sum + contenders.size, 0);
      throw new LockUsageError(
        `Too many ZooKeeper locks: this app holds or awaits ${count}, which is the limit for keys of their length. Release some, or use fewer or shorter keys`,
      );
    }
    const session = this.open();
    this.sessions.push(session);
    return session;
  }
}
