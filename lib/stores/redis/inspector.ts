import type { Redis } from 'ioredis';
import type { HeldLock, LockHolder, LockState, LockWaiter } from '../../contract/store.js';
import { deadlineFor } from './lane.js';
import type { Lane } from './lane.js';
import { escapeKey } from './layout.js';
import type { Link } from './link.js';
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

const SCAN_PAGE = 500;

/** Reads locks in pages, so that neither a long queue nor a large database blocks Redis. */
export class Inspector {
  constructor(
    private readonly lanes: Lane[],
    private readonly setup: Setup,
  ) {}

  async inspect(key: string): Promise<LockState> {
    const claims = await this.claims(key);
    const holders = claims.filter(({ place }) => place === 0).sort((a, b) => a.token - b.token);
    const waiters = claims.filter(({ place }) => place > 0).sort((a, b) => a.place - b.place);
    return { holders: holders.map(asHolder), waiters: waiters.map(asWaiter) };
  }

  async claims(key: string): Promise<StoredClaim[]> {
    const lane = this.lanes[this.setup.layout.indexOf(key)]!;
    const claims = new Map<string, StoredClaim>();
    let cursor = '0';
    do {
      const page = await this.ask(lane, (link) =>
        link.run(INSPECT, lane.base, [escapeKey(key), cursor]),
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
    for (const lane of await this.laneToEachPrimary()) {
      const scanPage = (cursor: string, pattern: string) =>
        this.ask(lane, ({ client }) => scanStep(client, cursor, pattern));
      for await (const names of scan(scanPage, this.setup.layout.pattern(start))) {
        const keys = names.flatMap((name) => this.setup.layout.keyOf(name) ?? []);
        const fresh = keys.filter((key) => !seen.has(key) && seen.add(key));
        const locks = fresh.map(async (key) => ({ key, ...(await this.inspect(key)) }));
        yield* (await Promise.all(locks)).filter(({ holders }) => holders.length > 0);
      }
    }
  }

  /** Has every lane reach the server that has its names now. */
  async laneToEachPrimary(): Promise<Iterable<Lane>> {
    const reach = (lane: Lane) =>
      this.ask(lane, (link) => link.client.mget(lane.base).then(() => [link, lane] as const));
    return new Map(await Promise.all(this.lanes.map(reach))).values();
  }

  private ask<Result>(lane: Lane, command: (link: Link) => Promise<Result>): Promise<Result> {
    const deadline = deadlineFor(this.setup.timeout);
    return lane.send({ deadline, run: ({ primary }) => command(primary.link) });
  }
}

export const scanStep = (client: Redis, cursor: string, pattern: string) =>
  client.scan(cursor, 'MATCH', pattern, 'COUNT', SCAN_PAGE);

export async function* scan(
  step: (cursor: string, pattern: string) => Promise<[string, string[]]>,
  pattern: string,
): AsyncIterable<string[]> {
  let cursor = '0';
  do {
    const [next, names] = await step(cursor, pattern);
    yield names;
    cursor = next;
  } while (cursor !== '0');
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
