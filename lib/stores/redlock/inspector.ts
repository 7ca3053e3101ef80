import type { HeldLock, LockHolder, LockState } from '../../contract/store.js';
import { escapeGlob, scan, scanStep } from '../redis-client/commands/scan.js';
import type { Quorum } from './voting/quorum.js';
import { idOf } from './voting/voter.js';
import type { StoredLock, Voter } from './voting/voter.js';

/** What an operator asks of the servers. A lock counts only where it may have a majority. */
export class Inspector {
  constructor(private readonly quorum: Quorum) {}

  async inspect(key: string): Promise<LockState> {
    return { holders: await this.holders('inspect', key), waiters: [] };
  }

  async forceRelease(key: string): Promise<boolean> {
    return (await this.holders('evict', key)).length > 0;
  }

  async *list(start: string): AsyncIterable<HeldLock> {
    const { voters, majority } = this.quorum;
    const seen = new Set<string>();
    let scanned = 0;
    let fault: unknown;
    // Any majority of the servers has a copy of every lock.
    for (const voter of voters) {
      const pages = keysOf(voter, start);
      for (;;) {
        const page = await pages.next().catch((error: unknown) => void (fault = error));
        if (page?.done && ++scanned === majority) return;
        if (!page || page.done) break;
        const fresh = page.value.filter((key) => !seen.has(key) && seen.add(key));
        const locks = fresh.map(async (key) => ({ key, ...(await this.inspect(key)) }));
        yield* (await Promise.all(locks)).filter(({ holders }) => holders.length > 0);
      }
    }
    throw fault;
  }

  private async holders(operation: 'inspect' | 'evict', key: string): Promise<LockHolder[]> {
    const { voters, majority } = this.quorum;
    const answers = await this.quorum.askAll((voter) => voter.look(operation, key));
    const needed = majority - (voters.length - answers.length);
    const found = answers.filter((answer) => answer !== 0).sort((a, b) => b[1] - a[1]);
    for (const lock of found) {
      const copies = found.filter((other) => idOf(other) === idOf(lock));
      // The lock ends with the copy that leaves it short of a majority.
      if (copies.length >= needed) return [holderOf(copies.slice(0, majority).at(-1)!)];
    }
    return [];
  }
}

/** A lock of plain redlock is only an id, and says nothing about its holder. */
function holderOf([, timeLeft, record, now]: StoredLock): LockHolder {
  const [, since = now, pid = 0, ...host] = record.split(' ');
  const age = Math.max(0, now - Number(since));
  return { host: host.join(' ') || 'unknown', pid: Number(pid), mode: 'write', age, timeLeft };
}

async function* keysOf({ server }: Voter, start: string): AsyncGenerator<string[], void> {
  const { prefix } = server.setup;
  const pattern = `${escapeGlob(prefix + start)}*`;
  const step = (cursor: string) => server.send((client) => scanStep(client, cursor, pattern));
  for await (const names of scan(step, pattern))
    yield names.map((name) => name.slice(prefix.length));
}
