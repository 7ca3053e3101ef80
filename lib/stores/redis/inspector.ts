import type { HeldLock, LockHolder, LockState, LockWaiter } from '../../contract/store.js';
import type { RedisClient } from '../redis-client/client.js';
import { scan, scanStep } from '../redis-client/scan.js';
import type { ReplayQueue } from '../redis-client/replay-queue.js';
import { escapeKey } from './layout.js';
import type { Connection } from '../redis-client/connection.js';
import type { Setup } from './options.js';
import { INSPECT } from './scripts.js';

type Row = [record: string, timeLeft: number, place: number];
type Page = [cursor: string, now: number, ...rows: Row[]];

interface StoredClaim extends LockWaiter {
  readonly name: string;
  readonly token: number;
  readonly timeLeft: number;
  /** In the queue, or 0 for a holder. */
  readonly place: number;
}

/** Reads locks in pages, so that neither a long queue nor a large database blocks Redis. */
export class Inspector {
  constructor(
    private readonly queues: ReplayQueue[],
    private readonly client: RedisClient,
    private readonly setup: Setup,
  ) {}

  async inspect(key: string): Promise<LockState> {
    const claims = await this.claims(key);
    const holders = claims.filter(({ place }) => place === 0).sort((a, b) => a.token - b.token);
    const waiters = claims.filter(({ place }) => place > 0).sort((a, b) => a.place - b.place);
    return { holders: holders.map(asHolder), waiters: waiters.map(asWaiter) };
  }

  async claims(key: string): Promise<StoredClaim[]> {
    const queue = this.queues[this.setup.layout.indexOf(key)]!;
    const claims = new Map<string, StoredClaim>();
    let cursor = '0';
    do {
      const page = await this.ask(queue, (connection) =>
        connection.run(INSPECT, [queue.shardKey], [escapeKey(key), cursor]),
      );
      const [next, now, ...rows] = page as Page;
      for (const claim of rows.map((row) => readRow(row, now))) claims.set(claim.name, claim);
      cursor = next;
    } while (cursor !== '0');
    return [...claims.values()];
  }

  async *list(start: string): AsyncIterable<HeldLock> {
    // SCAN may give a name twice.
    const seen = new Set<string>();
    for (const queue of await this.queueToEachPrimary()) {
      const scanPage = (cursor: string, pattern: string) =>
        this.ask(queue, ({ client }) => scanStep(client, cursor, pattern));
      for await (const names of scan(scanPage, this.setup.layout.pattern(start))) {
        const keys = names.flatMap((name) => this.setup.layout.keyOf(name) ?? []);
        const fresh = keys.filter((key) => !seen.has(key) && seen.add(key));
        const locks = fresh.map(async (key) => ({ key, ...(await this.inspect(key)) }));
        yield* (await Promise.all(locks)).filter(({ holders }) => holders.length > 0);
      }
    }
  }

  /** Has every queue reach the server that has its names now. */
  async queueToEachPrimary(): Promise<Iterable<ReplayQueue>> {
    const reach = (queue: ReplayQueue) =>
      this.ask(queue, (connection) =>
        connection.client.mget(queue.shardKey).then(() => [connection, queue] as const),
      );
    return new Map(await Promise.all(this.queues.map(reach))).values();
  }

  private ask<Result>(
    queue: ReplayQueue,
    command: (connection: Connection) => Promise<Result>,
  ): Promise<Result> {
    const deadline = this.client.deadline();
    return queue.send({ deadline, run: ({ primary }) => command(primary.connection) });
  }
}

function readRow([record, timeLeft, place]: Row, now: number): StoredClaim {
  const [name = '', access, terms, since, pid, ...host] = record.split(' ');
  return {
    name,
    mode: access === 'r1' ? 'read' : 'write',
    token: Number(terms),
    age: Math.max(0, now - Number(since)),
    pid: Number(pid),
    host: host.join(' '),
    timeLeft,
    place,
  };
}

const asWaiter = ({ host, pid, mode, age }: StoredClaim): LockWaiter => ({ host, pid, mode, age });

const asHolder = (claim: StoredClaim): LockHolder => ({
  ...asWaiter(claim),
  token: claim.token,
  timeLeft: claim.timeLeft,
});
