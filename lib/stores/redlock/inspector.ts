import { clientFindings, examineServers } from '../redis-client/diagnose.js';
import { escapeGlob, scan, scanStep } from '../redis-client/scan.js';
import type { Finding, HeldLock, LockHolder, LockState } from '../../contract/store.js';
import type { RawClient } from '../redis-client/target.js';
import type { Server, Setup } from './options.js';
import type { Quorum } from './quorum.js';
import type { Sighting, Voter } from './voter.js';

/** What an operator asks of the servers. A lock counts only where it may have a majority. */
export class Inspector {
  constructor(
    private readonly quorum: Quorum,
    private readonly setup: Setup,
  ) {}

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

  async diagnose(): Promise<Finding[]> {
    const { voters, majority } = this.quorum;
    const reports = await Promise.all(voters.map((voter) => this.examine(voter)));
    const sound = reports.filter(({ votes }) => votes).length;
    const summary = `${sound} of ${voters.length} servers can vote, and a lock needs ${majority}`;
    const verdict: Finding =
      sound === voters.length
        ? { severity: 'ok', message: summary }
        : {
            severity: sound < majority ? 'error' : 'warning',
            message: summary,
            remedy: 'Restore the other servers',
          };
    return [verdict, ...reports.flatMap(({ findings }) => findings)];
  }

  private async examine({ channel }: Voter): Promise<{ votes: boolean; findings: Finding[] }> {
    const findings = await findingsOn(channel.server, this.setup).catch(() => []);
    try {
      await channel.send(({ client }) => client.time());
      return { votes: true, findings };
    } catch (fault) {
      const remedy = 'Check the server, its address and its credentials';
      const outage: Finding = { severity: 'warning', message: (fault as Error).message, remedy };
      return { votes: false, findings: [outage, ...findings] };
    }
  }

  private async holders(operation: 'inspect' | 'evict', key: string): Promise<LockHolder[]> {
    const { voters, majority } = this.quorum;
    const answers = await this.quorum.survey((voter) => voter.look(operation, key));
    const needed = majority - (voters.length - answers.length);
    const sightings = answers.filter((answer) => answer !== 0).sort((a, b) => b[1] - a[1]);
    for (const sighting of sightings) {
      const copies = sightings.filter((other) => idOf(other) === idOf(sighting));
      // The lock ends with the copy that leaves it short of a majority.
      if (copies.length >= needed) return [holderOf(copies.slice(0, majority).at(-1)!)];
    }
    return [];
  }
}

const idOf = ([, , record]: Sighting) => record.slice(0, 32);

/** A lock of plain redlock is only an id, and says nothing about its holder. */
function holderOf([, timeLeft, record, now]: Sighting): LockHolder {
  const [, since = now, pid = 0, ...host] = record.split(' ');
  const age = Math.max(0, now - Number(since));
  return { host: host.join(' ') || 'unknown', pid: Number(pid), mode: 'write', age, timeLeft };
}

async function* keysOf({ channel }: Voter, start: string): AsyncGenerator<string[], void> {
  const { prefix } = channel.server;
  const pattern = `${escapeGlob(prefix + start)}*`;
  const step = (cursor: string) => channel.send(({ client }) => scanStep(client, cursor, pattern));
  for await (const names of scan(step, pattern))
    yield names.map((name) => name.slice(prefix.length));
}

async function findingsOn({ template, prefix, address }: Server, setup: Setup): Promise<Finding[]> {
  const own = {
    ...setup,
    prefix,
    shardKeys: [prefix],
    channel: prefix,
    scriptCommands: [],
    replicas: 0,
    replicaLossDelay: 0,
  };
  const findings = await examineServers(template, own, async (server) => [
    ...(await clientFindings(server, own)),
    ...(await permanentKeys(server.client, prefix)),
  ]);
  // A server's own replicas play no part in a quorum.
  return findings
    .filter(({ message }) => !/\breplicas\b/.test(message))
    .map((finding) => ({ ...finding, message: `${address}: ${finding.message}` }));
}

/** They are someone else's data, so there is no fix that deletes them. */
async function permanentKeys(client: RawClient, prefix: string): Promise<Finding[]> {
  // Without a prefix, every key of the app would be listed.
  if (!prefix) return [];
  const found = new Set<string>();
  for await (const page of scan((...step) => scanStep(client, ...step), `${escapeGlob(prefix)}*`)) {
    const timesLeft = await Promise.all(page.map((name) => client.pttl(name)));
    for (const [index, name] of page.entries()) if (timesLeft[index] === -1) found.add(name);
  }
  if (found.size === 0) return [];
  const examples = [...found].slice(0, 5).map((name) => JSON.stringify(name));
  const message = `Keys with no expiry block their locks (${found.size}): ${examples.join(', ')}`;
  return [
    { severity: 'error', message, remedy: 'Give the store a prefix of its own, or delete them' },
  ];
}
