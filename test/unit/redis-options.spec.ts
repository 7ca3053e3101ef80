import { Cluster } from 'ioredis';
import { LockUsageError } from 'nestjs-distributed-lock';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { redacted } from '../../lib/stores/redis-client/errors.js';
import { readUrl } from '../../lib/stores/redis-client/config/url.js';

it.each([
  ['redis://:a+b=c&d@host', { password: 'a+b=c&d' }],
  ['redis+cluster://:a,b;c@one,two', { redisOptions: { password: 'a,b;c' } }],
  ['redis://host?password=ab+cd=', { password: 'ab+cd=' }],
  ['redis://host?ssl={"rejectUnauthorized":false}', { tls: { rejectUnauthorized: false } }],
  ['redis://host?connectTimeout=5000&maxRetriesPerRequest=3&keepAlive=9', { keepAlive: 9 }],
  ['localhost:7000', { host: 'localhost', port: 7000 }],
  ['/run/redis.sock', { path: '/run/redis.sock' }],
  ['REDIS://[::1]:7000/2?family=6', { host: '::1', port: 7000, db: 2, family: 6 }],
  ['rediss://app:a+b%2F=@host', { username: 'app', password: 'a+b/=', tls: {} }],
  ['redis://host?password=123&db=4&keyPrefix=7', { password: '123', db: 4, keyPrefix: '7' }],
  [
    'redis+sentinel://:a+b@one,two:7000/main/3?sentinelPassword=x',
    {
      sentinels: [
        { host: 'one', port: 26379 },
        { host: 'two', port: 7000 },
      ],
      ...{ name: 'main', db: 3, password: 'a+b', sentinelPassword: 'x' },
    },
  ],
  ['redis+cluster://app:pw@one,two?tls=true', { redisOptions: { username: 'app', tls: {} } }],
])('reads %s, and opens nothing', (url, options) => {
  const { template } = readUrl(url, { owner: 'redisStore', options: [] });
  expect(template.options).toMatchObject(options);
  expect(template.status).toBe('wait');
});

it('prefers an option in code to one in the URL', () => {
  expect(redisStore('redis://host?tokenOffset=5', { tokenOffset: undefined }).tokenOffset).toBe(5);
  expect(redisStore('redis://host?tokenOffset=5', { tokenOffset: 6 }).tokenOffset).toBe(6);
});

it.each<[any, any, string]>([
  [undefined, {}, 'needs a URL'],
  [' ', {}, 'needs a URL'],
  ['http://host', {}, 'must start with'],
  ['redis://:hunter2@host:port', {}, 'malformed'],
  ['redis://:hunter2?x@host', {}, 'percent-encode'],
  ['redis://', {}, 'names no host'],
  ['redis://:hunter2@', {}, 'names no host'],
  ['redis://one,two', {}, 'several hosts'],
  ['redis://host?tls=yes', {}, 'true, false or a JSON object'],
  ['redis://host?tlsCa=no-such-file', {}, 'PEM file'],
  ['redis://host?credentials=hunter2', {}, 'credentials'],
  ['redis://host', { credentials: 'hunter2' }, '"credentials"'],
  [{ host: undefined, port: 6379 }, {}, '"host"'],
  [{ host: 'host', credentials() {} }, {}, 'not an ioredis option'],
  ['redis://host/first', {}, '"db"'],
  ['redis://host?restartgrace=1', {}, 'restartGrace'],
  ['redis://host?replicas=all', {}, '"replicas"'],
  ['redis+sentinel://host', {}, "master's name"],
  ['redis+cluster://host/2', {}, '"db"'],
  [{ url: 'redis://:hunter2@host' }, {}, 'not an ioredis option'],
  [{ sentinels: [] }, {}, 'Sentinel needs'],
  [{ duplicate() {} }, {}, 'ioredis only'],
  ['redis://host', { prefx: 'a' }, 'prefx'],
  ['redis://host', { prefix: 5 }, '"prefix"'],
  ['redis://host', { restartGrace: -1 }, '"restartGrace"'],
  [new Cluster([], { lazyConnect: true }), { prefix: 'a{}' }, 'hash tags'],
])('refuses bad input %#', (target, options, problem) => {
  const make = () => redisStore(target, options);
  expect(make).toThrow(LockUsageError);
  expect(make).toThrow(problem);
  expect(make).not.toThrow('hunter2');
});

it('keeps keys out of errors', () => {
  const denial = new Error("NOPERM No permissions to access the 'lock:it's me' key");
  expect(redacted(denial).message).toBe('NOPERM No permissions to access the key');
});
