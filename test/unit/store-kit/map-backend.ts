import type { StoreContext } from 'nestjs-distributed-lock';
import type { CasBackend, CasSubscriber, CasWrite } from 'nestjs-distributed-lock/store-kit';

type Stored = Pick<CasWrite, 'version' | 'value' | 'expiresAt'>;

/** A server for the store kit inside the test, which counts what is asked of it. */
export class MapServer {
  records = new Map<string, Stored>();
  name = 'first';
  /** Raised by a test that cleans records up. */
  floor = 0;
  /** Added to the clock, in ms. */
  skew = 0;
  readonly counts = { reads: 0, writes: 0, bytes: 0 };
  /** Changes what a write reports. */
  report = (outcome: boolean): boolean | undefined => outcome;
  /** A request waits for this on its way to the server. */
  delay: (write?: CasWrite) => Promise<unknown> = turn;
  private readonly heartbeats = new Map<string, number>();
  private readonly subscribers = new Map<string, CasSubscriber>();

  get now(): number {
    return Math.floor((performance.timeOrigin + performance.now() + this.skew) * 1000);
  }

  /** Only what every back end must have. */
  plain(): CasBackend {
    return {
      read: async (keys) => {
        await this.delay();
        this.counts.reads++;
        const records = keys.map((key) => this.records.get(key));
        return { now: this.now, server: this.name, floor: this.floor, records };
      },
      compareAndSet: async (write) => {
        await this.delay(write);
        const isAsRead = this.records.get(write.key)?.version === write.expected;
        return this.store(write, isAsRead && write.assumes.server === this.name);
      },
      scan: (prefix) => this.scan(prefix),
      close: () => undefined,
    };
  }

  /** With the optional parts that save requests. */
  full({ session }: StoreContext): CasBackend {
    return {
      ...this.plain(),
      checksAssumptions: true,
      compareAndSet: async (write) => {
        await this.delay(write);
        return this.store(write, this.mayStore(write));
      },
      heartbeats: {
        beat: async (duration) => void this.heartbeats.set(session, this.now + duration),
        read: async () => new Map(this.heartbeats),
      },
      subscribe: (subscriber) => {
        if (this.subscribers.has(session)) return;
        this.subscribers.set(session, subscriber);
        subscriber.listening(true);
      },
    };
  }

  private mayStore({ key, expected, assumes }: CasWrite): boolean {
    const { now, tolerance = Infinity, server = this.name, epoch } = assumes;
    if (Math.abs(now - this.now) > tolerance || server !== this.name) return false;
    if (epoch !== undefined && epoch !== this.records.get('epoch')?.version) return false;
    const record = this.records.get(key);
    const isExpired = record && record.expiresAt < Math.min(now, this.now);
    return record?.version === expected || (!expected && tolerance < Infinity && !!isExpired);
  }

  private store(write: CasWrite, isAllowed: boolean): boolean | undefined {
    const { key, version, value, expiresAt, notify } = write;
    this.counts.writes++;
    if (isAllowed) {
      this.counts.bytes += value.length;
      this.records.set(key, { version, value, expiresAt });
      for (const { session, id } of notify) this.subscribers.get(session)?.notified(id);
    }
    return this.report(isAllowed);
  }

  private async *scan(prefix: string) {
    yield [...this.records.keys()].filter((key) => key.startsWith(prefix));
  }
}

const turn = () => new Promise((resolve) => setImmediate(resolve));
