import type { Grant } from 'nestjs-distributed-lock';
import { sleep, until } from '../../support/until.js';
import { bare, lockFields, range, redis } from './fixture.js';

const TICKET = '0123456789abcdef'.repeat(2);
const ODD_TEXT = ' two\nlines \0 %d "😀" ]] \\ ';

async function twoSessions() {
  const server = await redis();
  return { server, a: bare(server.url), b: bare(server.url) };
}

it('admits by weight, in order, so that a heavy claim is not starved', async () => {
  const { a } = await twoSessions();
  const claims = [3, 1, 4, 1].map((weight) => a.claim('k', { permits: 5, weight }));
  const answers = await Promise.all(claims.map((claim) => a.acquire(claim)));
  expect(answers.map(({ status }) => status)).toEqual(['granted', 'granted', 'taken', 'taken']);
  const weights = async () => (await a.inspect('k')).holders.map(({ weight }) => weight);
  await a.release(claims[0], 0);
  expect(await weights()).toEqual([1, 4]);
  await a.release(claims[1], 0);
  expect(await weights()).toEqual([4, 1]);
});

it('keeps notes and annotations as they were given, until the claim ends', async () => {
  const { a, b } = await twoSessions();
  const [holder, waiter] = [a.claim('k', { note: ODD_TEXT }), b.claim('k', { note: 'next' })];
  const token = await a.hold(holder);
  const annotation = ODD_TEXT.repeat(200);
  await a.annotate(holder, 'replaced');
  await a.annotate(holder, annotation);
  await a.renew(holder, 60_000, token);
  await b.acquire(waiter);
  await b.annotate(waiter, 'not a holder');
  expect(await b.inspect('k')).toMatchObject({
    holders: [{ claim: `${a.session}:${holder.id}`, note: ODD_TEXT, annotation }],
    waiters: [{ claim: `${b.session}:${waiter.id}`, note: 'next' }],
  });

  await a.annotate(holder, '');
  expect((await b.inspect('k')).holders[0]).not.toHaveProperty('annotation');
  await a.annotate(holder, annotation);
  await a.release(holder, 60_000);
  const [lingering] = (await b.inspect('k')).holders;
  expect([lingering.annotation, lingering.claim]).toEqual([undefined, undefined]);
});

it('finds the lapsed among many live holders, over several scripts', async () => {
  const { a, b } = await twoSessions();
  const claims = range(1000).map((i) =>
    a.claim('k', { permits: 1000, ttl: i === 0 ? 500 : 60_000 }),
  );
  await Promise.all(claims.map((claim) => a.acquire(claim)));
  await sleep(550);
  await b.hold(b.claim('k', { permits: 1000, queue: false }));
  expect(await b.acquire(b.claim('k', { permits: 1000 }))).toMatchObject({ status: 'taken' });
});

describe('a ticket', () => {
  it('keeps the place from everyone, works once, and stays secret', async () => {
    const { server, a, b } = await twoSessions();
    const [claim, waiter, adopter] = [a.claim('k'), a.claim('k'), b.claim('k')];
    const token = await a.hold(claim);
    await a.acquire(waiter);
    expect(await a.transfer(claim, TICKET, 60_000)).toBe(true);
    expect(await a.transfer(claim, TICKET, 60_000)).toBe(true);
    expect(await a.renew(claim, 60_000, token)).toBe(0);
    expect(await a.release(claim, 0)).toBe(false);
    expect(JSON.stringify(await b.inspect('k'))).not.toContain(TICKET);

    expect(await b.adopt(b.claim('k'), 'f'.repeat(32))).toBeUndefined();
    expect(await b.adopt(b.claim('other'), TICKET)).toBeUndefined();
    expect(await b.adopt(b.claim('k', { mode: 'read' }), TICKET)).toBeUndefined();
    const grant = (await b.adopt(adopter, TICKET)) as Grant;
    expect(grant.token).toBeGreaterThan(token);
    expect(await b.adopt(adopter, TICKET)).toEqual(grant);
    expect(await b.adopt(b.claim('k'), TICKET)).toBeUndefined();
    expect(await a.acquire(waiter)).toMatchObject({ status: 'taken', joined: false });

    await a.release(waiter, 0);
    expect(await b.release(adopter, 0)).toBe(true);
    expect(await lockFields(server)).toEqual([]);
  });

  it('expires, and is not issued for a claim that does not hold', async () => {
    const { a, b } = await twoSessions();
    const claim = a.claim('k');
    expect(await a.transfer(claim, TICKET, 60_000)).toBe(false);
    await a.hold(claim);
    await a.transfer(claim, TICKET, 20);
    await sleep(40);
    expect(await b.adopt(b.claim('k'), TICKET)).toBeUndefined();
    await b.hold(b.claim('k'));
  });

  it('can be issued across a flush, and is not used up during the grace period', async () => {
    const { server, a, b } = await twoSessions();
    const claim = a.claim('k');
    await a.hold(claim);
    await server.call('FLUSHALL');
    expect(await a.transfer(claim, TICKET, 60_000)).toBe(true);
    const patient = bare(server.url, 6000, { restartGrace: 60_000 });
    expect(await patient.adopt(patient.claim('k'), TICKET)).toMatchObject({ status: 'later' });
    expect(await b.adopt(b.claim('k'), TICKET)).toMatchObject({ status: 'granted' });
  });
});

it('lets a second connection of a session renew, notice a flush and reclaim', async () => {
  const { server, a, b } = await twoSessions();
  const claim = a.claim('k', { ttl: 5000 });
  const token = await a.hold(claim);
  const renewer = bare(server.url, 6000, { session: a.session, renewsOnly: true });
  expect(await renewer.renew(claim, 60_000, token)).toBe(60_000);
  renewer.reconnected.mockClear();
  await server.call('FLUSHALL');
  await until(() => renewer.reconnected.mock.calls.length);
  expect(await renewer.renew(claim, 60_000, token)).toBe(60_000);
  await renewer.close();
  expect(await b.acquire(b.claim('k', { queue: false }))).toMatchObject({ status: 'taken' });
  expect(await a.release(claim, 0)).toBe(true);
  expect(await lockFields(server)).toEqual([]);
});
