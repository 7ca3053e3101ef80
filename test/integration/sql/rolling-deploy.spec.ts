import { releasedTree } from '../../support/released.js';
import { times } from '../../support/servers/server.js';
import { sleep, until } from '../../support/until.js';
import { hasWaiters, MYSQL, POSTGRES, useDatabase } from './databases.js';

describe.each([POSTGRES, MYSQL])('0.1.0 and this release on $name', (kind) => {
  const name = kind === MYSQL ? 'mysql' : 'postgres';
  const db = useDatabase(kind, kind.withoutFsync);
  let old: any;

  beforeEach(async () => {
    const lib = `${releasedTree()}/lib`;
    const { createLockService } = jest.requireActual(`${lib}/index.ts`);
    const makeStore = jest.requireActual(`${lib}/stores/sql/${name}/index.ts`)[`${name}Store`];
    old = createLockService({
      store: makeStore(db.server.url, { table: db.table }),
      defaults: { wait: '50s', ttl: '60s' },
      storeTimeout: '15s',
      shutdownTimeout: 100,
      logger: false,
    });
    await old.withLock('creates the tables', () => {});
  });
  afterEach(() => old.close());

  it('share keys and queues, and tokens keep growing', async () => {
    const current = db.locks();
    const first = await old.acquire('k');
    expect(await current.tryAcquire('k')).toBeNull();

    const tokens = [first.token];
    let inside = 0;
    const work = async ({ token }) => {
      expect(++inside).toBe(1);
      tokens.push(token);
      await sleep(1);
      inside--;
    };
    // More than a row lists, so 0.1.0 also meets the entry that stands for the rest.
    const turns = times(120, (index) => (index % 3 ? current : old).withLock('k', work));
    await until(hasWaiters(current, 'k', 120));
    await first.release();
    await turns;
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
    expect(tokens).toHaveLength(121);

    const listed: string[] = [];
    await current.acquire('k');
    for await (const { key } of old.list()) listed.push(key);
    expect(listed).toEqual(['k']);
  });

  it('keep notes and tickets in a row that 0.1.0 rewrites', async () => {
    const current = db.locks();
    const lock = await current.acquire('k', { note: 'für "Zoë" \0' });
    const ticket = await lock.transfer({ ttl: '1m' });
    await expect(old.acquire('k', { wait: 300 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    expect((await current.inspect('k')).holders).toMatchObject([{ note: 'für "Zoë" \0' }]);
    expect((await current.adopt(ticket)).token).toBeGreaterThan(lock.token);
  });

  it('never exceed the permits, though 0.1.0 knows no weights', async () => {
    const current = db.locks();
    const light = await old.acquire('k', { permits: 4 });
    const heavy = await current.acquire('k', { permits: 4, weight: 3 });
    await expect(old.acquire('k', { permits: 4 })).rejects.toMatchObject({ code: 'LOCK_USAGE' });
    const next = current.acquire('k', { permits: 4, weight: 2 });
    await until(hasWaiters(current, 'k', 1));
    await light.release();
    expect((await current.inspect('k')).holders).toMatchObject([{ weight: 3 }]);
    await heavy.release();
    await next;
  });

  it('see a forced release by the other', async () => {
    const current = db.locks();
    for (const key of ['a', 'b', 'c']) await current.withLock(key, () => {});
    for (const [holder, operator] of [
      [current, old],
      [old, current],
    ]) {
      const work = holder.withLock('k', () => operator.forceRelease('k'));
      await expect(work).rejects.toMatchObject({ code: 'LOCK_LOST' });
    }
  });
});
