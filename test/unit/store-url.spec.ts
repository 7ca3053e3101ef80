import fc from 'fast-check';
import { LockUsageError } from 'nestjs-distributed-lock';
import pg from 'pg';
import { mergeOptions } from '../../lib/stores/kit/options.js';
import { readStoreUrl } from '../../lib/stores/kit/url.js';
import { readMysqlUrl } from '../../lib/stores/sql/mysql/url.js';
import { readPostgresUrl } from '../../lib/stores/sql/postgres/url.js';

const read = (url: string) =>
  readStoreUrl<Record<string, unknown>>(url, {
    owner: 'aStore',
    schemes: ['a', 'a+b'],
    schemeIsOptional: true,
    options: ['prefix', 'size', 'acl'],
    parameters: ['ssl', 'sentinelPassword'],
  });

describe('readStoreUrl', () => {
  it.each([
    [' A+B://one ', { scheme: 'a+b', hosts: [{ host: 'one', port: undefined }], path: '' }],
    ['x:1 , [::1]:2/a%20b', { scheme: 'a', hosts: [{ port: 1 }, { host: '::1' }], path: '/a%20b' }],
    ['/run/a.sock', { hosts: [], path: '/run/a.sock' }],
    ['a://me:a+b=c&d,e;f:g@h#i 100%@x', { username: 'me', password: 'a+b=c&d,e;f:g@h#i 100%' }],
    ['a://x?user=me@x&password=ab+cd=', { username: 'me@x', password: 'ab+cd=' }],
    ['a://x?sentinelPassword=1+2', { parameters: { sentinelPassword: '1+2' } }],
    ['a://x?prefix=1&size=2&acl=[{"a":true}]', { options: { prefix: '1', size: 2, acl: [{}] } }],
    ['a://x?prefix=my+shop%2B#1', { options: { prefix: 'my shop+#1' } }],
    ['a://x?ssl={"a":false}', { parameters: { ssl: '{"a":false}' } }],
  ])('reads %s', (url, parts) => expect(read(url)).toMatchObject(parts));

  it.each([
    ['b://:hunter2@x', 'must start with a:// or a+b://'],
    ['a://:hunter2@x?prefx=', 'Unknown option "prefx"'],
    ['a://x?acl={hunter2', '"acl"'],
    ['a://me:1?hunter2@x', 'malformed'],
    ['a://me:hunter2/@x', 'malformed'],
    ...['x,', ':1', 'x:0', 'x:65536', 'x y', 'x#y'].map((at) => [
      `a://:hunter2@${at}`,
      'malformed',
    ]),
  ])('refuses %s', (url, problem) => {
    expect(() => read(url)).toThrow(LockUsageError);
    expect(() => read(url)).toThrow(problem);
    expect(() => read(url)).not.toThrow('hunter2');
  });
});

it('lets an option in code win over the URL, unless it is undefined', () => {
  const merged = mergeOptions<{ a?: number; b?: number; c?: number }>(
    'aStore',
    ['a', 'b', 'c'],
    { a: 1, b: undefined, c: undefined },
    { a: 2, b: 2 },
  );
  expect(merged).toStrictEqual({ a: 1, b: 2 });
});

describe.each([
  ['postgres', (url: string): object => new pg.Client(readPostgresUrl(url).config)],
  ['mysql', (url: string): object => readMysqlUrl(url).config],
])('the %s driver', (scheme, configOf) => {
  it('gets any credentials unchanged', () => {
    const text = fc.string({ unit: 'grapheme', minLength: 1 });
    const property = fc.property(text, text, (user, password) => {
      const credentials = [user, password].map(encodeURIComponent).join(':');
      const config: any = configOf(`${scheme}://${credentials}@[::1]:7/my%20shop`);
      expect(config).toMatchObject({ user, host: '::1', port: 7, database: 'my shop' });
      expect(config.password).toBe(password);
    });
    fc.assert(property, { seed: 1 });
  });

  it.each([
    ['{"rejectUnauthorized":false}', { rejectUnauthorized: false }],
    ['false', false],
  ])('gets ssl=%s', (text, ssl) => {
    expect(configOf(`${scheme}://db/shop?ssl=${text}`)).toMatchObject({ ssl });
  });

  it('is given one host', () => expect(() => configOf(`${scheme}://a,b`)).toThrow('one host'));
});

it.each([
  ['postgres://%2Frun%2Fpg/shop', { host: '/run/pg', database: 'shop' }],
  ['postgres://me@/shop?host=/run/pg&schema=public', { host: '/run/pg', user: 'me' }],
  ['postgres://db?sslmode=no-verify', { ssl: { rejectUnauthorized: false } }],
  ['postgres://db?options=-c+a%3Db', { connectionParameters: { options: '-c a=b' } }],
])('leaves %s to pg', (url, config) => {
  expect(new pg.Client(readPostgresUrl(url).config)).toMatchObject(config);
});
