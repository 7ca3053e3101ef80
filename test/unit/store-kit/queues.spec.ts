import { memoryStore } from 'nestjs-distributed-lock';
import { Probe } from '../../../lib/testing/contract/probe.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { untilWaiting, useMapServer } from './fixture.js';

describe.each(['plain', 'full'] as const)('a queue on a %s back end', (parts) => {
  const kit = useMapServer(parts);

  /** Queues claims on a held key, each from the next of three processes, which keep asking. */
  async function queueUp(count: number, fields = {}) {
    const probes = [kit.probe(), kit.probe(), kit.probe()];
    const holder = await kit.locks().acquire('k');
    const line: { probe: Probe; claim: any }[] = [];
    const poll = setInterval(() => {
      for (const probe of probes) {
        const next = line.find(
          (place) => place.probe === probe && !probe.called.has(place.claim.id),
        );
        if (!next) continue;
        // A claim that finds its grant by asking is not told of it again.
        void probe.connection.acquire(next.claim).then(({ status }) => {
          if (status === 'granted') probe.called.set(next.claim.id, 'wake');
        });
      }
    }, 500);
    polls.push(poll);
    for (let place = 0; place < count; place++) {
      const probe = probes[place % 3]!;
      const claim = probe.claim('k', { queue: true, note: `${place}`, ...fields });
      await probe.isRefused(claim);
      line.push({ probe, claim });
    }
    return { holder, line };
  }
  const polls: NodeJS.Timeout[] = [];
  afterEach(() => polls.splice(0).forEach(clearInterval));

  /** Each claim must get the key as soon as the one before it has released. */
  async function serve(line: { probe: Probe; claim: any }[]) {
    for (const { probe, claim } of line) {
      await probe.take(claim);
      probe.called.set(claim.id, 'wake');
      await probe.connection.release(claim, 0);
    }
  }

  it('is shown and served in order of arrival, far beyond what its record lists', async () => {
    const { holder, line } = await queueUp(150);
    const isCancelled = (place: number) => place % 7 === 1;
    for (const { probe, claim } of line.filter((_, place) => isCancelled(place))) {
      probe.called.set(claim.id, 'wake');
      await probe.connection.release(claim, 0);
    }
    const rest = line.filter((_, place) => !isCancelled(place));
    const observer = kit.locks();
    const expectShown = async (places: typeof line) => {
      await untilWaiting(observer, 'k', places.length);
      const { waiters } = await observer.inspect('k');
      expect(waiters.map(({ note }) => note)).toEqual(places.map(({ claim }) => claim.note));
    };
    await expectShown(rest);

    await holder.release();
    await serve(rest.slice(0, 50));
    await rest[50]!.probe.take(rest[50]!.claim);
    await expectShown(rest.slice(51));
    await serve(rest.slice(50));
    await until(() => [...kit.server.records.values()].every((r) => r.expiresAt < kit.server.now));
  });

  it('keeps the order of arrival when one process reads slowly', async () => {
    const connect = kit.server[parts].bind(kit.server);
    let connections = 0;
    kit.server[parts] = (context?: any) => {
      const backend = connect(context);
      const read = (keys) => sleep(5).then(() => backend.read(keys));
      return ++connections === 2 ? { ...backend, read } : backend;
    };
    const { holder, line } = await queueUp(60);
    await holder.release();
    await serve(line);
  });

  it('costs as many bytes for a grant with 2,000 waiters as with 200', async () => {
    const bytesPerGrant = async (count: number) => {
      const before = kit.server.counts.bytes;
      const { holder, line } = await queueUp(count);
      await holder.release();
      await serve(line);
      return (kit.server.counts.bytes - before) / count;
    };
    const short = await bytesPerGrant(200);
    expect(await bytesPerGrant(2000)).toBeLessThan(1.5 * short);
  });

  it('is not rewritten by those who join its backlog or only look', async () => {
    const { line } = await queueUp(60);
    const version = () => kit.server.records.get('lock:k')!.version;
    const { probe, claim } = line[0]!;
    await probe.isRefused(claim);
    const before = version();
    await probe.isRefused(probe.claim('k', { queue: true }));
    // Without heartbeats, proofs of life go into the record.
    if (parts === 'full') expect(version()).toBe(before);
    await untilWaiting(kit.locks(), 'k', 61);
  });

  it('lets in all the readers of a backlog together', async () => {
    const { holder, line } = await queueUp(300, { mode: 'read' });
    await holder.release();
    await until(() => line.every(({ probe, claim }) => probe.called.has(claim.id)));
  });

  it('passes over a silent process and its backlog, and gives it its place back', async () => {
    const [silent, live] = [kit.probe(), kit.locks()];
    const holder = await live.acquire('k');
    const claims = Array.from({ length: 100 }, () => silent.claim('k', { queue: true }));
    await Promise.all(claims.map((claim) => silent.isRefused(claim)));
    const first = live.acquire('k');
    await untilWaiting(live, 'k', 1);
    kit
      .locks()
      .acquire('k')
      .catch(() => undefined);
    await untilWaiting(live, 'k', 2);
    await holder.release();
    const lock = await first;

    await silent.isRefused(claims[0]!);
    await lock.release();
    await silent.take(claims[0]!);
  });

  it('offers another process a short lease, and the whole one once it asks', async () => {
    const waiter = kit.probe();
    const holder = await kit.locks().acquire('k');
    const claim = waiter.claim('k', { queue: true });
    await waiter.isRefused(claim);
    await holder.release();
    const { grant } = (await until(() => waiter.called.get(claim.id))) as any;
    expect(grant.ttl).toBeLessThanOrEqual(2000);
    expect(await waiter.take(claim)).toMatchObject({ token: grant.token, ttl: claim.ttl });
  });

  it('refuses a claim past its limit of holders, and goes on serving the rest', async () => {
    const probe = kit.probe();
    const claims = Array.from({ length: 10_000 }, () => probe.claim('k', { mode: 'read' }));
    await Promise.all(claims.map((claim) => probe.connection.acquire(claim)));
    const extra = probe.claim('k', { mode: 'read', queue: true });
    await expect(probe.connection.acquire(extra)).rejects.toThrow(/limit.*10000 holders/);
    expect(await probe.connection.release(claims[0]!, 0)).toBe(true);
    await probe.take(extra);
  });

  it('is left alone by a connection that only renews', async () => {
    const context = { session: 'aaaaaaaaaaaa', host: 'web-1', pid: 1, timeout: 15_000 };
    const template = kit.probe();
    const { clock, listener } = (template.connection as any).context;
    const [main, thread] = [false, true].map((renewsOnly) =>
      kit.store().connect({ ...context, clock, listener, renewsOnly }),
    );
    const [held, waiting] = [template.claim('k'), template.claim('k', { queue: true })];
    const { token } = (await main!.acquire(held)) as any;
    await main!.acquire(waiting);
    await sleep(5);
    expect(await thread!.renew(held, 600_000, token)).toBe(600_000);
    await thread!.close();
    const { holders, waiters } = await main!.inspect('k');
    expect([holders[0]!.timeLeft > 500_000, waiters.length]).toEqual([true, 1]);
    expect(await main!.release(held, 0)).toBe(true);
    await main!.close();
  });
});

// At quadratic cost, each of these takes minutes.
describe('the memory store', () => {
  it.each([
    ['waiters', 30_000, () => ['k', { queue: true }]],
    ['readers', 30_000, () => ['k', { mode: 'read' }]],
    ['keys', 100_000, (index) => [`k${index}`, {}]],
  ])('serves many %s', async (_, count, fieldsOf) => {
    const probe = new Probe(memoryStore());
    const { connection } = probe;
    const claims = await times(count, async (index) =>
      probe.claim(...(fieldsOf(index) as [string])),
    );
    for (const claim of claims) await connection.acquire(claim);
    let held = 0;
    for (const claim of claims) held += Number(await connection.release(claim, 0));
    expect(held).toBe(count);
  });
});
