import { DistributedLock, bindLocks, currentLock } from 'nestjs-distributed-lock';
import { Subject, firstValueFrom, lastValueFrom, of, throwError, toArray } from 'rxjs';
import { until } from '../../support/until.js';
import { caught, sleep, startLocks } from '../fixtures.js';

class Feed {
  lock;

  @DistributedLock({ key: 'feed', observable: true })
  stream(source) {
    this.lock = currentLock();
    return source;
  }

  @DistributedLock({ key: 'feed', observable: true, wait: 0, onBusy: 'skip' })
  skipping() {
    return of(1);
  }

  @DistributedLock({ key: 'feed', observable: true, wait: 0, onBusy: () => of('a', 'b') })
  supplying() {
    return of(1);
  }

  @DistributedLock({ key: 'feed' })
  undeclared() {
    return of(1);
  }
}

describe('an Observable method', () => {
  let locks, feed;
  beforeEach(() => (feed = bindLocks(new Feed(), (locks = startLocks()))));
  const holders = async () => (await locks.inspect('feed')).holders.length;
  const collect = (stream) => lastValueFrom(stream.pipe(toArray()));

  it('holds the lock from each subscription to its end', async () => {
    const source = new Subject();
    const stream = feed.stream(source);
    await sleep(1);
    expect(await holders()).toBe(0);
    const values = collect(stream);
    await until(() => source.observed);
    source.next(1);
    expect(await holders()).toBe(1);
    source.complete();
    expect([await values, await holders(), feed.lock.signal.aborted]).toEqual([[1], 0, false]);
  });

  it('releases on an error', async () => {
    expect(await caught(collect(feed.stream(throwError(() => 'own'))))).toBe('own');
    expect(await holders()).toBe(0);
  });

  it('aborts the signal and releases on unsubscribe', async () => {
    const source = new Subject();
    const subscription = feed.stream(source).subscribe();
    await until(() => source.observed);
    subscription.unsubscribe();
    expect([feed.lock.signal.aborted, source.observed]).toEqual([true, false]);
    await until(async () => (await holders()) === 0);
  });

  it('stops waiting on unsubscribe', async () => {
    await locks.acquire('feed');
    const subscription = feed.stream(of(1)).subscribe();
    await sleep(1);
    subscription.unsubscribe();
    await sleep(1);
    expect([(await locks.inspect('feed')).waiters, feed.lock]).toEqual([[], undefined]);
  });

  it('fails when the lock is lost, without waiting for the stream to end', async () => {
    const source = new Subject();
    const values = caught(collect(feed.stream(source)));
    await until(() => source.observed);
    await locks.forceRelease('feed');
    expect([(await values).code, source.observed]).toEqual(['LOCK_LOST', false]);
  });

  it('does not let its subscriber re-enter', async () => {
    const source = new Subject();
    let attempt;
    feed.stream(source).subscribe(() => (attempt = locks.tryAcquire('feed')));
    await until(() => source.observed);
    await feed.lock.run(() => source.next(1));
    expect(await attempt).toBeNull();
    source.complete();
  });

  it('follows onBusy', async () => {
    await locks.acquire('feed');
    expect([await collect(feed.skipping()), await collect(feed.supplying())]).toEqual([
      [],
      ['a', 'b'],
    ]);
  });

  it('must be declared', async () => {
    expect((await caught(feed.undeclared())).message).toContain('observable: true');
  });
});

it('logs nothing when a holder awaits only the first value of a nested stream', async () => {
  const logger = { log: jest.fn(), warn: jest.fn(), error: jest.fn() };
  const locks = startLocks({ logger, shutdownTimeout: '5s' });
  const feed = bindLocks(new Feed(), locks);
  expect(await locks.withLock('feed', () => firstValueFrom(feed.stream(of(1, 2))))).toBe(1);
  expect(logger.warn).not.toHaveBeenCalled();
});
