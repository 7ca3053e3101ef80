import { deferred, sleep, until } from '../../support/until.js';
import { useMapServer } from './fixture.js';

const GRACE = 1000;

describe.each(['plain', 'full'] as const)('a %s back end that loses data', (parts) => {
  const kit = useMapServer(parts);
  const failOverTo = (records: typeof kit.server.records) =>
    Object.assign(kit.server, { records, name: 'second' });
  const renew = (probe, claim, { token }: { token?: number }) =>
    probe.connection.renew(claim, claim.ttl, token);

  // Gets the grace period of a new back end over with.
  beforeEach(() => kit.locks(1).withLock('first', () => {}));

  it('is noticed by a holder that has no renewal due', async () => {
    const lock = await kit.locks(GRACE).acquire('k', { ttl: '1h' });
    kit.server.records.clear();
    const observer = kit.locks(GRACE);
    const [holder] = await until(async () => {
      const { holders } = await observer.inspect('k');
      return holders.length > 0 ? holders : undefined;
    });
    expect(holder!.token).toBe(lock.token);
    expect(await observer.tryAcquire('k')).toBeNull();
  });

  it("lets a holder reclaim its key after another process's write has failed", async () => {
    const [holder, other] = [kit.probe(GRACE), kit.probe(GRACE)];
    const [held, waiting] = [holder.claim('k'), other.claim('k', { queue: true })];
    const grant = await holder.take(held);
    const { report } = kit.server;
    kit.server.report = () => {
      throw new Error('The reply was lost');
    };
    await expect(other.connection.acquire(waiting)).rejects.toThrow('lost');
    kit.server.report = report;

    kit.server.records.clear();
    await other.connection.release(waiting, 0);
    expect(await renew(holder, held, grant)).toBe(held.ttl);
  });

  it('grants nothing by a write that was on its way while the data was lost', async () => {
    const [holder, other] = [kit.probe(GRACE), kit.probe(GRACE)];
    const { server } = kit;
    const [{ delay }, caught, arrival] = [server, deferred(), deferred()];
    server.delay = (write) => (write ? (caught.resolve(), arrival.promise) : delay());
    const answer = other.connection.acquire(other.claim('k'));
    await caught.promise;
    server.delay = delay;
    const held = holder.claim('k');
    const grant = await holder.take(held);

    server.records.clear();
    arrival.resolve();
    expect((await answer).status).toBe('later');
    expect(await renew(holder, held, grant)).toBe(held.ttl);
  });

  it('has a ticket adopted once the grace period is over', async () => {
    const ticket = await (await kit.locks(GRACE).acquire('k')).transfer({ ttl: '1m' });
    failOverTo(kit.server.records);
    expect((await kit.locks(GRACE).adopt(ticket)).held).toBe(true);
  });

  it('tells a holder that comes too late', async () => {
    const [late, next] = [kit.probe(50), kit.probe(50)];
    const claim = late.claim('k');
    const grant = await late.take(claim);
    kit.server.records.clear();
    expect((await next.take(next.claim('k'))).token).toBeGreaterThan(grant.token!);
    expect(await renew(late, claim, grant)).toBe(0);
    expect(await late.connection.release(claim, 0)).toBe(false);
  });

  it('gives a key to the later of two holders, in either order', async () => {
    const [a, b] = [kit.probe(GRACE), kit.probe(GRACE)];
    const [evicted, next] = [a.claim('k'), b.claim('k')];
    const first = await a.take(evicted);
    const lagging = new Map(kit.server.records);
    await b.connection.forceRelease('k');
    const second = await b.take(next);

    failOverTo(lagging);
    expect([await renew(a, evicted, first), await renew(b, next, second)]).toEqual([6e4, 6e4]);
    expect(await renew(a, evicted, first)).toBe(0);
  });

  it('undoes no forced release that it still knows of', async () => {
    const probe = kit.probe(GRACE);
    const claim = probe.claim('k', { mode: 'read' });
    const grant = await probe.take(claim);
    await kit.probe(GRACE).connection.forceRelease('k');
    failOverTo(kit.server.records);
    expect(await renew(probe, claim, grant)).toBe(0);
    expect(await probe.connection.release(claim, 0)).toBe(false);
  });

  it('takes back readers and permits together, and a release reports no loss', async () => {
    const probe = kit.probe(GRACE);
    const claims = [
      ...[0, 1].map(() => probe.claim('shared', { mode: 'read' })),
      ...[1, 2].map((weight) => probe.claim('pool', { permits: 3, weight })),
    ];
    const released = probe.claim('released');
    const grants = await Promise.all([...claims, released].map((claim) => probe.take(claim)));
    kit.server.records.clear();
    const renewals = claims.map((claim, index) => renew(probe, claim, grants[index]!));
    const release = probe.connection.release(released, 0);
    expect(await Promise.all([...renewals, release])).toEqual([6e4, 6e4, 6e4, 6e4, true]);
    await probe.isRefused(probe.claim('shared'));
    await probe.isRefused(probe.claim('pool', { permits: 3 }));
  });

  it('keeps tokens growing though its clock is an hour behind', async () => {
    const locks = kit.locks(GRACE);
    const released = await locks.withLock('k', ({ token }) => token);
    await locks.acquire('other');
    failOverTo(new Map()).skew = -3_600_000;
    await until(() => kit.server.records.has('lock:other'));
    expect(await kit.locks(GRACE).withLock('k', ({ token }) => token)).toBeGreaterThan(released);
  });

  it('is not asked by a process that holds nothing', async () => {
    await kit.locks(40).withLock('k', () => {});
    const { reads } = kit.server.counts;
    await sleep(200);
    expect(kit.server.counts.reads).toBe(reads);
  });
});

describe('a write without a read', () => {
  const kit = useMapServer('full');
  async function warmedUp() {
    const probe = kit.probe();
    for (const key of ['a', 'b', 'c']) await probe.take(probe.claim(key, { mode: 'read' }));
    return probe;
  }

  it.each([3_600_000, -3_600_000])('gives a true lease after a clock jump of %d', async (skew) => {
    const probe = await warmedUp();
    kit.server.skew = skew;
    await probe.take(probe.claim('k'));
    const [holder] = (await probe.connection.inspect('k')).holders;
    expect(holder!.timeLeft).toBeGreaterThan(45_000);
    expect(holder!.timeLeft).toBeLessThanOrEqual(60_000);
  });

  it.each([500, 1500])('gives a full lease after %d ms on a clock that is 1%% slow', async (ms) => {
    const probe = await warmedUp();
    await sleep(ms);
    kit.server.skew = ms / 100;
    const [claim, sentAt] = [probe.claim('k'), kit.server.now];
    await probe.take(claim);
    const { expiresAt } = kit.server.records.get('lock:k')!;
    expect(expiresAt - sentAt).toBeGreaterThanOrEqual(claim.ttl * 1000);
  });

  it('shows no more time left than a lease was given, though the estimate runs ahead', async () => {
    const [locks, other] = [kit.locks(), kit.locks()];
    for (const key of ['a', 'b', 'c'])
      await locks.inspect(key).then(() => locks.withLock(key, () => 0));
    await sleep(700);
    const lock = await locks.acquire('k', { ttl: 20_000 });
    const timeLeft = async () => (await other.inspect('k')).holders[0]!.timeLeft;
    expect(await timeLeft()).toBeLessThanOrEqual(20_000);
    await lock.extend(40_000);
    expect(await timeLeft()).toBeLessThanOrEqual(40_000);
    expect(await timeLeft()).toBeGreaterThan(20_000);
  });

  it('renews and releases with one request each when the back end turns slow', async () => {
    const probe = await warmedUp();
    const claim = probe.claim('k');
    const { token } = await probe.take(claim);
    const { counts } = kit.server;
    const { reads, writes } = counts;
    kit.server.delay = () => sleep(150);
    expect(await probe.connection.renew(claim, claim.ttl, token)).toBe(claim.ttl);
    expect(await probe.connection.release(claim, 0)).toBe(true);
    expect(counts).toMatchObject({ reads, writes: writes + 2 });
  });

  it('allows for the delay of a back end that stays slow', async () => {
    const probe = await warmedUp();
    const lateness: number[] = [];
    kit.server.delay = async (write) => {
      const arrivesAt = kit.server.now + 300_000;
      if (write?.assumes.tolerance) lateness.push((arrivesAt - write.assumes.now) / 1000);
      await sleep(300);
    };
    for (const key of ['first', 'second']) await probe.take(probe.claim(key));
    expect(lateness[0]).toBeGreaterThan(100);
    // A loaded machine may make the estimate too old to be used.
    expect(lateness[1] ?? 0).toBeLessThan(100);
  });

  it('hides no forced release, even if the back end cannot tell what it stored', async () => {
    const [probe, other] = [await warmedUp(), await warmedUp()];
    const claim = probe.claim('k');
    await probe.take(claim);
    await other.connection.forceRelease('k');
    await other.take(other.claim('k'));
    kit.server.report = () => undefined;
    expect(await probe.connection.release(claim, 0)).toBe(false);
  });
});
