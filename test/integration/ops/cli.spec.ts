import { hostname } from 'node:os';
import { createLockService, type LockService } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { type RedisServer, startRedis } from '../../support/servers/redis.js';
import { until } from '../../support/until.js';
import { startScript } from './process.js';

const PASSWORD = 's3cr3t';

describe('the CLI', () => {
  let redis: RedisServer;
  let locks: LockService;
  let handles = [];

  const start = (args: string[], env: Record<string, string> = { LOCK_STORE_URL: redis.url }) =>
    startScript('lib/cli/main.ts', args, env);

  async function cli(args: string[], { input = '', env = undefined } = {}) {
    const { child, ended } = start(args, env);
    child.stdin.end(input);
    const result = await ended;
    expect(result.stdout + result.stderr).not.toContain(PASSWORD);
    return result;
  }

  async function hold(key: string, options = {}) {
    const handle = await locks.acquire(key, { ttl: '10m', wait: '50s', ...options });
    handles.push(handle);
    return handle;
  }

  const holderCount = async (key: string) => (await locks.inspect(key)).holders.length;

  beforeAll(async () => {
    redis = await startRedis({ password: PASSWORD });
    locks = createLockService({ store: redisStore(redis.url), logger: false, storeTimeout: '20s' });
  });

  afterEach(async () => {
    await Promise.allSettled(handles.map((handle) => handle.release()));
    handles = [];
  });

  afterAll(async () => {
    await locks.close();
    await redis.stop();
  });

  it('lists held locks in order, and those under a prefix as JSON', async () => {
    const [order] = await Promise.all([hold('order:1'), hold('cart:1', { mode: 'read' })]);

    const all = await cli(['list']);
    expect(all.code).toBe(0);
    const [heading, ...rows] = all.stdout.trimEnd().split('\n');
    expect(heading).toMatch(/^MODE +HOST +PID +AGE +TIME LEFT +TOKEN +WAITERS +KEY$/);
    const age = expect.stringMatching(/^\d+m?s$/);
    const timeLeft = expect.stringMatching(/^(9|10)m$/);
    expect(rows.map((row) => row.split(/ +/))).toEqual([
      ['read', hostname(), `${process.pid}`, age, timeLeft, expect.any(String), '0', 'cart:1'],
      ['write', hostname(), `${process.pid}`, age, timeLeft, `${order.token}`, '0', 'order:1'],
    ]);

    const some = await cli(['--json', 'list', 'order:', '--store', redis.url], { env: {} });
    expect(JSON.parse(some.stdout)).toMatchObject([
      { key: 'order:1', holders: [{ pid: process.pid, token: order.token }], waiters: [] },
    ]);
  });

  it('shows holders and waiters, and hands the key on after a yes', async () => {
    const first = await hold('job');
    const second = hold('job');
    await until(async () => (await locks.inspect('job')).waiters.length);

    const shown = await cli(['show', 'job']);
    expect(shown.code).toBe(0);
    expect(shown.stdout).toMatch(new RegExp(`\nholds .* ${first.token}\nwaits .* ${process.pid} `));

    const released = await cli(['release', 'job'], { input: ' Yes\r\n' });
    expect(released).toMatchObject({ code: 0, stdout: 'Released job.\n' });
    expect(released.stderr).toMatch(new RegExp(`${process.pid}.*Release it\\? \\[y/N\\]`, 's'));
    expect((await second).token).toBeGreaterThan(first.token);
  });

  it.each([
    ['a no', 'n\n'],
    ['the end of input', ''],
  ])('keeps the lock after %s', async (_, input) => {
    await hold('kept');
    const { code, stdout } = await cli(['release', 'kept', '--json'], { input });
    expect([code, JSON.parse(stdout).released]).toEqual([1, false]);
    expect(await holderCount('kept')).toBe(1);
  });

  it('spares a holder that arrived while it was asking', async () => {
    const first = await hold('moving');
    const { child, output, ended } = start(['release', 'moving']);
    await until(() => output.stderr.includes('[y/N]'));
    await first.release();
    await hold('moving');
    // Input stays open, as on a terminal.
    child.stdin.write('y\n');

    expect(await ended).toMatchObject({ code: 1, stdout: expect.stringContaining('new holder') });
    expect(await holderCount('moving')).toBe(1);
  });

  it.each([['show'], ['release', '--yes']])('%s exits with 1 for a free key', async (...args) => {
    expect(await cli([...args, 'free'])).toEqual({
      code: 1,
      stdout: 'Nobody holds this key.\n',
      stderr: '',
    });
  });

  it('escapes control characters, and takes the escaped key back', async () => {
    const key = 'é🔒\x1b[2J\n\0\x7f\x9b\u202e\u{e0001}\\';
    const quoted = String.raw`"é🔒\u001b[2J\n\u0000\u007f\u009b\u202e\udb40\udc01\\"`;
    await hold(key);

    expect((await cli(['list'])).stdout).toContain(` ${quoted}\n`);
    const json = (await cli(['show', '--quoted', quoted, '--json'])).stdout;
    expect(json).toContain(quoted);
    expect(JSON.parse(json)).toMatchObject({ key, holders: [{ pid: process.pid }] });
    const released = await cli(['release', '-y', '--quoted', quoted]);
    expect(released).toEqual({ code: 0, stdout: `Released ${quoted}.\n`, stderr: '' });
    expect(await holderCount(key)).toBe(0);
  });

  it("leaves the app's own keys under the prefix alone, also with --fix", async () => {
    await hold('healthy');
    await redis.call('SET', 'lock:cart:1', 'x');

    const { code, stdout } = await cli(['doctor', '--fix', '--json']);
    expect(code).toBe(0);
    expect(JSON.parse(stdout)).not.toContainEqual(expect.objectContaining({ fixable: true }));
    expect(await redis.call('GET', 'lock:cart:1')).toBe('x');
    expect(await holderCount('healthy')).toBe(1);
  });

  it('names the missing rights of a user who cannot lock at all', async () => {
    await redis.call(
      'ACL',
      'SETUSER',
      'app',
      'on',
      `>${PASSWORD}`,
      '~*',
      '&*',
      '+@all',
      '-@scripting',
    );
    const { code, stdout } = await cli(['doctor', '--store', redis.url.replace('//', '//app')]);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/Remedy: ACL SETUSER .*\+eval/)]);
  });

  it('exits with 3 and names the cause when the password is wrong', async () => {
    const wrong = redis.url.replace(PASSWORD, `${PASSWORD}x`);
    const { code, stderr } = await cli(['doctor', '--store', wrong]);
    expect([code, stderr]).toEqual([3, expect.stringContaining('WRONGPASS')]);
  });

  it('exits with 3 when the store is frozen', async () => {
    const frozen = await startRedis({ password: PASSWORD });
    frozen.freeze();
    try {
      const result = await cli(['list', '--store', frozen.url, '--timeout', '200ms']);
      expect(result).toEqual({ code: 3, stdout: '', stderr: expect.stringMatching(/^error: /) });
    } finally {
      await frozen.stop();
    }
  });

  it.each([
    ['no store', () => ['list'], '--store <url> or LOCK_STORE_URL'],
    ['the memory store', () => ['list', '--store', 'memory://'], 'own process'],
    ['a malformed URL', () => ['list', '--store', `redis://:${PASSWORD}@127.0.0.1:x`], 'malformed'],
    ['a URL for a command', () => [redis.url, 'list'], 'unknown command'],
    ['a misspelt option', () => ['list', `--stroe=${redis.url}`], "unknown option '--stroe'"],
    ['a password option', () => ['list', `-p${PASSWORD}`], "unknown option '-p'"],
  ])('exits with 2 for %s', async (_, args, complaint) => {
    const result = await cli(args(), { env: {} });
    expect(result).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(complaint) });
  });

  it('prints help', async () => {
    const { code, stdout } = await cli(['--help']);
    expect(code).toBe(0);
    expect(stdout).toMatch(/list.*show.*release.*doctor.*Exit codes/s);
  });
});
