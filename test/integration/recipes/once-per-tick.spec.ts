import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { startMysql } from '../../support/servers/mysql.js';
import { startPostgres } from '../../support/servers/postgres.js';
import { startRedis } from '../../support/servers/redis.js';
import { startRedlockNodes } from '../../support/servers/redlock.js';
import { startZookeeper } from '../../support/servers/zookeeper.js';
import { closeAfterTest } from '../nest/apps.js';
import { fireCron, startReplica } from '../nest/replicas.js';

const minute = (count: number) => Date.UTC(2030, 0, 1, 0, count);

it.each([
  ['Redis', startRedis, ''],
  ['Redlock', startRedlockNodes, ''],
  ['ZooKeeper', startZookeeper, ''],
  ['PostgreSQL', startPostgres, ''],
  ['PostgreSQL with row locks', startPostgres, '?strategy=row-lock'],
  ['MySQL', startMysql, ''],
])('@OncePerTick runs each tick once on %s', async (_, startServer, query) => {
  const server = await startServer();
  closeAfterTest({ close: () => server.stop() });
  const runs = [];
  const start = async () => {
    const store = await storeFromUrl(server.url + query);
    return (await startReplica(runs, { store, storeTimeout: '20s' })).app;
  };
  const [ahead, ...others] = [await start(), await start(), await start()];
  const fireAll = (apps, tick) => Promise.all(apps.map((app) => fireCron(app, minute(tick))));

  for (const tick of [0, 1, 2]) await fireAll([ahead, ...others], tick);
  expect(runs).toHaveLength(3);

  // One replica's clock is minutes ahead, and it stops. The others then come to the same ticks.
  for (const tick of [3, 4, 5]) await fireCron(ahead, minute(tick));
  await ahead.close();
  others.push(await start());
  for (const tick of [3, 4, 5]) await fireAll(others, tick);
  expect(runs).toHaveLength(6);
  await fireAll(others, 6);
  expect(runs).toHaveLength(7);
});
