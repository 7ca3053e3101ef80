import { useReleasedApps } from '../../support/released-apps.js';
import { until } from '../../support/until.js';
import { useRedlock } from './servers.js';

const redlock = useRedlock();
const released = useReleasedApps();

const markers = () =>
  Promise.all(
    redlock.server.nodes.map((node) =>
      node.call('EVAL', "return redis.call('GET', 'lock:\\255run')", 0),
    ),
  );

it('excludes processes of release 0.1.0, and neither starts a grace period for the other', async () => {
  const first = await released(redlock.server.urls);
  await first.acquire('old');
  await until(async () => !(await markers()).includes(null));
  const written = await markers();

  const locks = await redlock.connect();
  expect(await locks.tryAcquire('old')).toBeNull();
  const lock = await locks.acquire('new');
  const second = await released(redlock.server.urls);
  await expect(second.acquire('new', { wait: 0 })).rejects.toThrow('was not granted');

  await Promise.all([first.release('old'), lock.release()]);
  await Promise.all([locks.acquire('old'), second.acquire('new')]);
  expect(await markers()).toEqual(written);
});
