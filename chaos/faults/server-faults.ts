import type { TestServer } from '../../test/support/servers/server.js';
import { sleep } from '../../test/support/until.js';
import type { Effect } from '../history.js';
import type { Random } from '../random.js';
import { LONG_LEASES } from '../workload.js';
import { redisFaults } from './redis-faults.js';
import type { ServerFault } from './storm.js';

/**
 * What can happen to this server within what its store guarantees. `names` picks some of them.
 * Their lengths are in proportion to `scale`.
 */
export function serverFaults(
  server: TestServer,
  random: Random,
  scale: number,
  names?: string[],
): ServerFault[] {
  const isRedis = /^(redis|redlock)/.test(server.url);
  const all = [
    ...generalFaults(server, random, scale, isRedis),
    ...(isRedis ? redisFaults(server, random, scale) : []),
  ];
  const find = (wanted: string) => {
    const fault = all.find(({ name }) => name === wanted);
    if (fault) return fault;
    const known = all.map(({ name }) => name).join(', ');
    throw new Error(`These servers have no fault "${wanted}"; they have ${known}`);
  };
  return names?.map(find) ?? all;
}

function generalFaults(
  server: TestServer,
  random: Random,
  scale: number,
  isVolatile: boolean,
): ServerFault[] {
  const nodeLoss: Effect = server.nodes.length === 1 ? 'outage' : 'flaky';
  const failover: ServerFault = {
    name: 'failover',
    async inflict(during) {
      const old = await during(['flaky'], () => server.failover!());
      // The old primary comes back as a primary, and some clients may reach it before it steps down.
      await during(['flaky'], () => old.restart().then(() => server.settled?.()));
    },
  };
  const restart: ServerFault = {
    name: 'restart',
    losesData: isVolatile,
    inflict: (during) =>
      during(isVolatile ? ['flaky', 'data-loss'] : ['flaky'], async () => {
        const node = random.pick(server.nodes);
        await node.kill();
        // Long enough for the other nodes of a quorum to hold locks that this one has never seen.
        if (server.url.startsWith('redlock:')) await sleep(LONG_LEASES * scale);
        // Redis comes back empty or with an old snapshot. The others must find what they wrote.
        await node.restart({ keepData: !isVolatile || random.oneIn(2) });
        await server.settled?.();
      }),
  };
  const stop: ServerFault = {
    name: 'server-stop',
    async inflict(during) {
      const node = random.pick(server.nodes);
      await during(['flaky'], async () => {
        node.freeze();
        await during([nodeLoss], () => sleep(random.between(0.2 * scale, 2 * scale)));
        node.thaw();
        await server.settled?.();
      });
    },
  };
  return [...(server.failover ? [failover] : []), restart, stop];
}
