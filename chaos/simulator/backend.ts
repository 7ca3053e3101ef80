import type { StoreContext } from 'nestjs-distributed-lock';
import type { CasBackend, CasSubscriber, CasWrite } from '../../lib/stores/kit/cas/index.js';
import type { Link } from './link.js';
import type { VirtualTime } from './virtual-time.js';

/** The optional parts of a back end, each of which takes the store down other paths. */
export const BACKEND_TRAITS = [
  'heartbeats',
  'subscribe',
  'reserve',
  'checksAssumptions',
  'resends',
] as const;

export type BackendTrait = (typeof BACKEND_TRAITS)[number];

interface Row {
  readonly version: string;
  readonly value: string;
  readonly expiresAt: number;
  readonly reservedUntil?: number;
}

/** Microseconds since 1970 at the start of every simulation. */
const EPOCH = 1.8e15;

/** A server of versioned records, on virtual time. */
export class SimulatedServer {
  #rows = new Map<string, Row>();
  #snapshot = new Map<string, Row>();
  #incarnation = 0;
  readonly #aliveUntil = new Map<string, number>();
  readonly #subscribers = new Map<string, { link: Link; subscriber: CasSubscriber }>();

  constructor(
    private readonly time: VirtualTime,
    private readonly traits: ReadonlySet<BackendTrait>,
  ) {}

  takeSnapshot(): void {
    this.#snapshot = new Map(this.#rows);
  }

  /** Goes back to the snapshot, as a promoted replica does. */
  rollBack(): void {
    this.#rows = new Map(this.#snapshot);
    this.#incarnation++;
  }

  /** Forgets all without a restart, as after `TRUNCATE`. */
  wipe(): void {
    this.#rows.clear();
    this.#aliveUntil.clear();
  }

  connect({ session }: StoreContext, link: Link): CasBackend {
    const { traits } = this;
    const scan = (prefix: string) =>
      link.request(() => [...this.#rows.keys()].filter((key) => key.startsWith(prefix)));
    const heartbeats = {
      beat: (duration: number) =>
        link.request(() => void this.#aliveUntil.set(session, this.#now + duration)),
      read: () => link.request(() => new Map(this.#aliveUntil)),
    };
    const subscribe = (subscriber: CasSubscriber) => {
      if (this.#subscribers.has(session)) return;
      this.#subscribers.set(session, { link, subscriber });
      link.push(() => subscriber.listening(true));
    };
    const reserve = (key: string, version: string, duration: number) =>
      link.request(() => {
        const row = this.#rows.get(key);
        if (!row || this.#isReserved(row)) return;
        this.#rows.set(key, { ...row, version, reservedUntil: this.#now + duration });
      });
    return {
      read: (keys) => link.request(() => this.#read(keys)),
      compareAndSet: (write) => {
        const send = () => link.request(() => this.#write(write));
        // A second try that is refused may have met the first.
        const resend = () => send().then((isStored) => isStored || undefined);
        return traits.has('resends') ? send().catch(resend) : send();
      },
      async *scan(prefix) {
        yield await scan(prefix);
      },
      close: () => void this.#subscribers.delete(session),
      checksAssumptions: traits.has('checksAssumptions'),
      ...(traits.has('heartbeats') && { heartbeats }),
      ...(traits.has('subscribe') && { subscribe }),
      ...(traits.has('reserve') && { reserve }),
    };
  }

  get #now(): number {
    return EPOCH + Math.floor(this.time.now * 1000);
  }

  #isReserved({ reservedUntil = 0 }: Row): boolean {
    return reservedUntil > this.#now;
  }

  #read(keys: readonly string[]) {
    const records = keys.map((key) => {
      const row = this.#rows.get(key);
      return row && { version: row.version, value: row.value, reserved: this.#isReserved(row) };
    });
    return { now: this.#now, server: String(this.#incarnation), records };
  }

  #write(write: CasWrite): boolean {
    const { key, version, value, expiresAt, notify } = write;
    if (!this.#accepts(write)) return false;
    this.#rows.set(key, { version, value, expiresAt });
    for (const { session, id } of notify) {
      const target = this.#subscribers.get(session);
      target?.link.push(() => target.subscriber.notified(id));
    }
    return true;
  }

  #accepts({ key, expected, assumes }: CasWrite): boolean {
    const { now, tolerance, server, epoch } = assumes;
    if (server !== String(this.#incarnation)) return false;
    const row = this.#rows.get(key);
    if (!this.traits.has('checksAssumptions')) return row?.version === expected;
    if (tolerance !== undefined && Math.abs(now - this.#now) > tolerance) return false;
    if (epoch !== undefined && epoch !== this.#rows.get('epoch')?.version) return false;
    const mayReplace = tolerance !== undefined && expected === undefined;
    return row?.version === expected || (mayReplace && row!.expiresAt < Math.min(now, this.#now));
  }
}
