import type { Random } from '../random.js';
import type { ProcessClock, VirtualTime } from './virtual-time.js';

/** What goes wrong on a link, until the true time `until`. */
export interface LinkFault {
  /**
   * `refuse` fails each request at once. `partition` holds all messages back until it ends, and
   * `blackhole` loses them. `flaky` delays messages, and loses some requests and some replies.
   */
  readonly kind: 'refuse' | 'partition' | 'blackhole' | 'flaky';
  readonly until: number;
}

/** The longest time that a message takes on a healthy link. */
export const LONGEST_TRIP = 4;

/** One process's way to the servers. Requests overtake each other, as they do in a pool. */
export class Link {
  #faults: LinkFault[] = [];

  constructor(
    private readonly time: VirtualTime,
    private readonly clock: ProcessClock,
    private readonly random: Random,
  ) {}

  inflict(fault: LinkFault): void {
    this.#faults.push(fault);
  }

  /** Runs `operation` on the server. A rejection does not tell whether it ran. */
  request<T>(operation: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      const fail = (at: number) =>
        this.clock.deliver(at, () => reject(new Error('Connection lost')));
      const arrive = () => {
        const result = operation();
        this.#travel(this.time.now, () => this.clock.deliver(0, () => resolve(result)), fail);
      };
      this.#travel(this.clock.trueTime, arrive, fail);
    });
  }

  /** Sends a message from the server, which may get lost even on a healthy link. */
  push(receive: () => void): void {
    if (this.random.oneIn(20)) return;
    this.#travel(this.time.now, () => this.clock.deliver(0, receive));
  }

  #travel(sentAt: number, arrive: () => void, fail?: (at: number) => void): void {
    const { random, time } = this;
    time.schedule(sentAt + LONGEST_TRIP * (0.02 + 0.98 * random.fraction() ** 3), () => {
      if (this.#faults.length === 0) return arrive();
      this.#faults = this.#faults.filter(({ until }) => until > time.now);
      const fault = this.#faults.find(({ kind }) => kind !== 'flaky') ?? this.#faults[0];
      if (!fault) return arrive();
      const later =
        fault.kind === 'flaky'
          ? time.now + random.fraction() ** 3 * (fault.until - time.now)
          : fault.until;
      if (fault.kind === 'refuse') fail?.(time.now);
      else if (fault.kind === 'blackhole' || (fault.kind === 'flaky' && random.oneIn(4)))
        fail?.(later);
      else if (fault.kind === 'flaky')
        time.schedule(later, () => (this.#isCut ? fail?.(time.now) : arrive()));
      else this.#travel(later, arrive, fail);
    });
  }

  get #isCut(): boolean {
    return this.#faults.some(({ kind, until }) => kind !== 'flaky' && until > this.time.now);
  }
}
