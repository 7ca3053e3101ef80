import { LockUsageError } from 'nestjs-distributed-lock';
import { times } from '../../support/servers/server.js';
import { until } from '../../support/until.js';
import { newClaim, unique, useZookeeper } from './fixture.js';

const zk = useZookeeper({ nodes: 3 });

const keysOf = (count: number, length: number) =>
  Array.from({ length: count }, (_, index) => String(index).padStart(length, 'k'));

/** The bytes that the end of each session would write, by the leader's own list of its nodes. */
async function sessionSizes(): Promise<number[]> {
  const dump = await zk.server.command('dump', await zk.server.leader());
  const [, ...sessions] = dump.split(/Sessions with Ephemerals|Connections dump/)[1]!.split(/^0x/m);
  const bytes = (paths: string[]) => paths.reduce((sum, path) => sum + 4 + path.length, 0);
  return sessions.map((text) => bytes(text.match(/(?<=^\t)\/.*/gm) ?? []));
}

it('leaves the ensemble unharmed when processes with very many locks are killed', async () => {
  const loads = [keysOf(20_000, 42), keysOf(2500, 900)];
  const holders = await times(2, () => zk.process('sessionTimeout=12s'));
  await times(2, (index) => holders[index]!.run('acquire', loads[index]!, { ttl: '1h' }));
  const sizes = await until(sessionSizes);
  expect(sizes.reduce((sum, size) => sum + size)).toBeGreaterThan(4_500_000);
  expect(Math.max(...sizes)).toBeLessThan(1_000_000);

  await times(2, (index) => holders[index]!.kill());
  const locks = zk.service();
  for (const keys of loads) await locks.withLock(keys.at(-1)!, () => {}, { wait: '1m' });
  await until(async () => (await sessionSizes()).every((size) => size === 0));
  await locks.close();

  // Each server has to read those transactions from its log again.
  await zk.server.restart();
  await zk.service().withLock(loads[0]![0]!, () => {});
}, 240_000);

it('refuses calls past its limit, serves the rest, and gives its sessions back', async () => {
  const prefix = `/${'p'.repeat(20_000)}`;
  const locks = zk.service({ prefix, sessionTimeout: '60s' });
  const outcomes = await Promise.allSettled(keysOf(400, 3).map((key) => locks.acquire(key)));
  const held = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? outcome.value : []));
  // Eight sessions, each with 800,000 bytes of paths.
  expect(held).toHaveLength(8 * 39);
  for (const outcome of outcomes.slice(held.length)) {
    const { reason } = outcome as PromiseRejectedResult;
    expect(reason).toBeInstanceOf(LockUsageError);
    expect(reason.message).toMatch(/Too many ZooKeeper locks.* 312\b/);
  }

  await held.pop()!.release();
  held.push(await locks.acquire('one more'));
  expect(await zk.service({ prefix }).tryAcquire('one more')).toBeNull();
  const sessions = async () => {
    const lists = await times(3, (index) => zk.server.command('cons', zk.server.nodes[index]));
    return lists.join().match(/to=60000/g)?.length;
  };
  await until(async () => (await sessions()) === 8);
  await Promise.all(held.map((lock) => lock.release()));
  await until(async () => (await sessions()) === 1);
});

it('bounds the annotations of a session too, and counts those that have ended no more', async () => {
  const connection = zk.connection({ prefix: `/${'a'.repeat(20_000)}` });
  const claims = Array.from({ length: 10 }, () => newClaim(unique('key')));
  await Promise.all(claims.map((claim) => connection.acquire(claim)));
  const last = claims.pop()!;
  await Promise.all(claims.map((claim) => connection.annotate!(claim, 'waits')));
  await expect(connection.annotate!(last, 'waits')).rejects.toBeInstanceOf(LockUsageError);
  await connection.release(claims[0]!, 0);
  await connection.annotate!(last, 'waits');
  expect((await connection.inspect(last.key)).holders[0]!.annotation).toBe('waits');
});
