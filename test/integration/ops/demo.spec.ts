import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { startMysql } from '../../support/servers/mysql.js';
import { startPostgres } from '../../support/servers/postgres.js';
import { startRedis } from '../../support/servers/redis.js';
import { startZookeeper } from '../../support/servers/zookeeper.js';
import { startNode, startScript } from './process.js';

// Each case starts a server and four Node processes, which is slow on a busy machine.
jest.setTimeout(150_000);

const DEMO = 'sample-app/demo/main.ts';

/** What the cron package prints when a busy machine delays one of its timers. */
const LATE_TICK = /^\[Cron\] Missed execution deadline .*\n/gm;

function row(table: string, name: string) {
  const line = table.split('\n').find((line) => line.startsWith(`│ ${name} `)) ?? '';
  const [sold, left, oversold] = line.split('│').slice(2).map(Number);
  return { sold, left, oversold };
}

async function expectRightStock(env: Record<string, string>, heading: string) {
  const { code, stdout, stderr } = await startScript(DEMO, [], env).ended;

  expect({ code, stderr: stderr.replace(LATE_TICK, '') }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toContain(heading);
  expect(row(stdout, 'one lock')).toEqual({ sold: 20, left: 0, oversold: 0 });
  expect(row(stdout, '4 segments, 1 empty')).toEqual({ sold: 20, left: 0, oversold: 0 });
  expect(row(stdout, 'in a transaction')).toEqual({ sold: 20, left: 0, oversold: 0 });
  expect(stdout).toContain('Balance: 75\n');
  if ((await storeFromUrl(env.LOCK_STORE_URL ?? 'memory://')).capabilities.tickets) {
    expect(stdout).toMatch(/second editor: 429.* ticket: 200.* again: 410.* next editor: 201/);
  }
  // Without the lock, updates are lost: more was sold than left the stock.
  const unlocked = row(stdout, 'no lock');
  expect(unlocked.sold + unlocked.left).toBeGreaterThan(20);
  expect(stdout).toMatch(/lock_acquired_total\{lock_key="stock:\{sku\}"\} [1-9]/);
  expect(stdout).toMatch(/Runs in 3 s: [1-5]\n/);
}

describe('the demo', () => {
  it('needs no server', () => expectRightStock({}, 'Lock store: memory. Shop processes: 1.'));

  it.each([
    ['redis', startRedis],
    ['zookeeper', startZookeeper],
    ['postgres', startPostgres],
    ['mysql', startMysql],
  ])('keeps the stock right across processes on %s', async (kind, start) => {
    const server = await start();
    try {
      await expectRightStock(
        { LOCK_STORE_URL: server.url },
        `Lock store: ${kind}. Shop processes: 3.`,
      );
    } finally {
      await server.stop();
    }
  });

  it('fails when the replicas do not exclude each other', async () => {
    const redis = await startRedis();
    try {
      const ownPrefix = 'data:text/javascript,process.env.LOCK_STORE_URL += process.pid';
      const { code, stderr } = await startNode(['--import', 'tsx', '--import', ownPrefix, DEMO], {
        LOCK_STORE_URL: `${redis.url}?prefix=`,
      }).ended;

      expect(stderr).toMatch(/Error: (The locked stock is wrong|A purchase failed)/);
      expect(code).toBe(1);
    } finally {
      await redis.stop();
    }
  });
});
