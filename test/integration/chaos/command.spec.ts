import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { createLockService } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { findLeftovers } from '../../../chaos/leftovers.js';
import { startRedis } from '../../support/servers/redis.js';

const chaos = (...args: string[]) =>
  new Promise<{ code: unknown; output: string }>((resolve) => {
    const command = ['--import', 'tsx', 'chaos/main.ts', ...args];
    execFile(process.execPath, command, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, output: stdout + stderr }),
    );
  });

describe('npm run chaos', () => {
  // With this seed, the first fault of one worker stalls it inside a lock for longer than the ttl.
  const brief = '--seed 1 --workers 3 --callers 4 --lease 1s --duration 3s'.split(' ');
  let redis;
  beforeAll(async () => (redis = await startRedis()));
  afterAll(() => redis.stop());

  it('catches a naive SET NX lock with two holders', async () => {
    const { code, output } = await chaos(redis.url, '--naive', ...brief);
    expect(output).toMatch(/overlap: .*\(ok\), .*\(ok\) held .* together/);
    expect(code).toBe(1);
    rmSync(/History +(.*)/.exec(output)[1]);
  });

  it('passes the library under the same faults', async () => {
    const { code, output } = await chaos(redis.url, ...brief);
    expect(output).toMatch(/Faults .*block.*\n(.*\n)*Violations +0\n/);
    expect(code).toBe(0);
  });

  it('finds a lock that is still held at the end', async () => {
    const locks = createLockService({ store: redisStore(redis.url), logger: false });
    const leftovers = () => findLeftovers(redis.url, ['free', 'held'], 0);
    expect(await locks.withLock('held', leftovers)).toMatchObject([{ key: 'held' }]);
    expect(await leftovers()).toEqual([]);
    await locks.close();
  });

  it('refuses a bad option before it starts anything', async () => {
    expect(await chaos('--duration', 'soon')).toEqual({
      code: 1,
      output: expect.stringMatching(/--duration.*Expected a duration/),
    });
  });
});
