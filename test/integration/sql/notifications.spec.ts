import { postgresStore } from 'nestjs-distributed-lock/postgres';
import { Probe } from '../../../lib/testing/contract/probe.js';
import { startPgBouncer } from '../../support/servers/pgbouncer.js';
import { sleep, until } from '../../support/until.js';
import { POSTGRES, useDatabase, WRITE } from './databases.js';

// Probes never ask again, so only the store itself can tell them of a hand-over.
describe('PostgreSQL hand-over', () => {
  const db = useDatabase(POSTGRES);
  const probes: Probe[] = [];
  // The first call on new tables waits out a grace period, and would listen meanwhile.
  beforeEach(() => db.prepare());
  afterEach(() => Promise.all(probes.splice(0).map((probe) => probe.close())));

  async function queueUp(target) {
    const lock = await db.locks().acquire('k');
    const probe = new Probe(postgresStore(target, { table: db.table }));
    probes.push(probe);
    const claim = probe.claim('k', { queue: true });
    const stayInQueue = () => probe.isRefused(claim);
    await stayInQueue();
    const handOver = async () => {
      await stayInQueue();
      await lock.release();
      expect(await until(() => probe.called.get(claim.id))).toMatchObject({
        grant: { status: 'granted' },
      });
    };
    return { handOver, stayInQueue };
  }

  const listeners = async () =>
    (await db.server.query("SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN%'")).length;

  it('comes by NOTIFY, with no polling', async () => {
    const pool = db.pool(2);
    const { handOver } = await queueUp(pool);
    await until(listeners);
    let statements = 0;
    pool.on('acquire', () => statements++);
    await until(async () => {
      const before = statements;
      await sleep(300);
      return statements === before;
    });
    await handOver();
  });

  it('uses neither LISTEN nor NOTIFY while no one waits', async () => {
    const { proxy, url } = await db.proxy();
    let seen = '';
    proxy.holdBack((chunk) => ((seen += chunk), false), 'requests');
    await db.locks({}, url).withLock('k', () => {});
    expect(seen).toMatch(WRITE);
    expect(seen).not.toMatch(/listen|notify/i);
  });

  it('comes by polling while the listening connection is cut, which is then replaced', async () => {
    const { proxy, url } = await db.proxy();
    const { handOver, stayInQueue } = await queueUp(url);
    await until(listeners);
    proxy.cut('LISTEN');
    await until(async () => (await listeners()) === 0);
    await until(async () => (await stayInQueue(), listeners()));
    proxy.cut('LISTEN');
    await handOver();
  });

  it('comes by polling through PgBouncer, whose connections get no LISTEN', async () => {
    const bouncer = await startPgBouncer(db.server);
    try {
      const { handOver } = await queueUp(bouncer.url);
      await sleep(300);
      await handOver();
      const channels = await Promise.all(
        Array.from({ length: 6 }, () =>
          bouncer.query('SELECT pg_sleep(0.1), ARRAY(SELECT pg_listening_channels()) AS names'),
        ),
      );
      expect(channels.flat().flatMap(({ names }) => names)).toEqual([]);
    } finally {
      await bouncer.stop();
    }
  });
});
