import { eager, mentioning, problemsOf } from '../redis-client/fixture.js';
import { declaredKeysOnly, service, type Rule } from '../redis-client/service.js';
import { app, HASH, lockFields, queued, redis, STORE_ERROR } from './fixture.js';

/** Runs each script as a sharded service does: with exactly one key, and no access to another. */
function strictScripts(...refused: string[]): Rule {
  const declared = declaredKeysOnly(...refused);
  return (words) => {
    const sent = declared(words) as string[] | undefined;
    return sent && sent[2] !== '1' ? sent.with(1, 'error("CROSSSLOT")') : sent;
  };
}

it('has a proxy that does refuse undeclared keys', async () => {
  const [, script, ...rest] = strictScripts()([
    'eval',
    "return redis.call('GET', 'other')",
    '1',
    'k',
  ])!;
  await expect((await redis()).call('EVAL', script, ...rest)).rejects.toThrow('undeclared');
});

it.each([
  ['insists on declared keys', []],
  ['also keeps scripts from Pub/Sub', ['pubsub', 'publish']],
])('does everything on a service that %s', async (_, refused) => {
  const server = await redis();
  const { url } = await service(server.port, [strictScripts(...refused)]);
  const [a, b] = [app(url, { restartGrace: 1 }), app(url, { restartGrace: 1 })];
  const lock = await a.acquire('k', { permits: 2, weight: 2 });
  const next = b.acquire('k', { permits: 2, wait: '20s' });
  await queued(a, 'k', 1);
  await lock.extend('1m');
  await lock.release();
  await a.adopt(await (await next).transfer({ ttl: '1m' }));
  for await (const { key } of b.list()) expect(await b.forceRelease(key)).toBe(true);
  expect(await lockFields(server)).toEqual([]);
  expect(await problemsOf(a)).toEqual(refused.length > 0 ? [mentioning('PUBSUB')] : []);
});

it.each([
  ['is out of memory', ['CONFIG', 'SET', 'maxmemory', '1'], 'OOM'],
  ["has other data at the hash's name", ['SET', HASH, 'x'], 'WRONGTYPE'],
  [
    'lets the user write only some keys',
    ['ACL', 'SETUSER', 'default', 'resetkeys', '~*run', '~*fence'],
    'NOPERM',
  ],
])('is not green on a server that %s', async (_, [command, ...args], cause) => {
  const server = await redis();
  await server.call(command, ...args);
  const locks = app(server.url, eager);
  const failure = { ...STORE_ERROR, message: expect.stringContaining(cause) };
  await expect(locks.acquire('k')).rejects.toMatchObject(failure);
  expect(await problemsOf(locks)).toContainEqual(mentioning(cause, 'error'));
});

it.each([
  ['volatile-lru', 1, []],
  ['allkeys-lru', 1, [mentioning('allkeys-lru')]],
  ['allkeys-lru', 0, [mentioning('no time to reclaim'), mentioning('allkeys-lru', 'error')]],
])(
  'judges the eviction policy %s with a grace of %d ms',
  async (policy, restartGrace, problems) => {
    const { url } = await redis({ config: ['maxmemory 100mb', `maxmemory-policy ${policy}`] });
    expect(await problemsOf(app(url, { restartGrace }))).toEqual(problems);
  },
);

it('offers to delete nothing, and leaves no trial lock', async () => {
  const server = await redis();
  await server.call('SET', 'shop:cart:1', 'x');
  const findings = await app(server.url, { prefix: 'shop:', restartGrace: 1 }).diagnose();
  expect(findings.filter(({ fix, severity }) => fix || severity !== 'ok')).toEqual([]);
  expect(await lockFields(server, 'shop:~locks')).toEqual([]);
  expect(await server.call('GET', 'shop:cart:1')).toBe('x');
});
