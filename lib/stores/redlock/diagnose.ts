import { randomBytes } from 'node:crypto';
import type { Finding } from '../../contract/store.js';
import { examineServer, labelled, ok, problem, serverFindings } from '../redis-client/diagnose.js';
import { ifAvailable } from '../redis-client/errors.js';
import { escapeGlob, scan, scanStep } from '../redis-client/commands/scan.js';
import type { RawClient } from '../redis-client/config/target.js';
import { LockAttempt, newCopy } from './voting/attempt.js';
import { evictionFinding } from './eviction.js';
import type { Quorum } from './voting/quorum.js';
import type { ServerConnection } from './server.js';
import type { Vote } from './voting/tally.js';

export async function diagnose({ voters, majority }: Quorum): Promise<Finding[]> {
  const reports = await Promise.all(voters.map(({ server }) => examine(server)));
  const voting = reports.filter(({ canVote }) => canVote).length;
  const summary = `${voting} of ${voters.length} servers can vote, and a lock needs ${majority}`;
  const verdict =
    voting === voters.length
      ? ok(summary)
      : problem(voting < majority ? 'error' : 'warning', summary, 'Restore the other servers');
  return [verdict, ...reports.flatMap(({ findings }) => findings)];
}

async function examine(server: ServerConnection) {
  const { template, setup, address } = server;
  // A server that cannot be reached fails below too, with its cause.
  const findings = await examineServer(template.options, setup.prefix, setup, async (examined) =>
    labelled(address, [
      ...serverFindings(examined, setup),
      evictionFinding(examined.info),
      ...((await ifAvailable(permanentKeys(examined.client, setup.prefix))) ?? []),
    ]),
  ).catch((): Finding[] => []);
  try {
    const refusal = await tryLock(server);
    // The policy is among the findings already.
    if (refusal && refusal !== server.refusal) {
      findings.push({ severity: 'error', message: `${address}: A trial lock failed: ${refusal}` });
    }
    return { canVote: !refusal, findings };
  } catch (fault) {
    const remedy = 'Check the server, its address and its credentials';
    const outage = problem('warning', (fault as Error).message, remedy);
    return { canVote: false, findings: [outage, ...findings] };
  }
}

/** Resolves why the server would not vote, if so. The lock expires at once. */
async function tryLock(server: ServerConnection): Promise<string | undefined> {
  const id = randomBytes(16).toString('hex');
  const copy = newCopy(new LockAttempt(`doctor:${id}`, id));
  const vote = await server.request<Vote>('acquire', copy, 1, 'try');
  return typeof vote === 'string' ? vote : undefined;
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
