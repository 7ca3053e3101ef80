import { createHash } from 'node:crypto';
import { eager, mentioning, problemsOf } from '../redis-client/fixture.js';
import { service, type Rule } from '../redis-client/service.js';
import { app, HASH, lockFields, queued, redis, STORE_ERROR } from './fixture.js';

/**
 * Runs each script as a sharded service does: with exactly one key, and no access to another.
 * The commands in `refused` fail inside scripts.
 */
function strictScripts(...refused: string[]): Rule {
  const sources = new Map<string, string>();
  const prelude = `
    local real = redis
    local function guarded(call)
      return function(command, key, ...)
        local name = string.lower(command)
        if string.find(' ${refused.join(' ')} ', ' ' .. name .. ' ', 1, true) then return call('refused') end
        if not key then return call(command) end
        local takesKey = name ~= 'evalsha' and not string.find(name, '^pub')
        if takesKey and key ~= KEYS[1] then error('undeclared key ' .. key) end
        return call(command, key, ...)
      end
    end
    local redis = setmetatable({ call = guarded(real.call), pcall = guarded(real.pcall) }, { __index = real })`;
  return ([name, script, count, ...rest]) => {
    if (name === 'eval')
      sources.set(createHash('sha1').update(script, 'latin1').digest('hex'), script);
    const source = name === 'eval' ? script : name === 'evalsha' && sources.get(script);
    if (!source) return undefined;
    return ['eval', count === '1' ? `${prelude}\n${source}` : 'error("CROSSSLOT")', count, ...rest];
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
