import { mysqlDdl, mysqlStore } from 'nestjs-distributed-lock/mysql';
import { postgresDdl, postgresStore } from 'nestjs-distributed-lock/postgres';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import pg from 'pg';

describe.each([
  ['postgres', postgresStore, postgresDdl],
  ['mysql', mysqlStore, mysqlDdl],
] as const)('%sStore', (kind, store: any, ddl: any) => {
  const url = `${kind}://shop:hunter2@127.0.0.1/shop`;

  it.each([
    [{ tabel: 'locks' }, /Unknown option "tabel"/],
    [{ table: 'locks; --' }, /"table" must be/],
    [{ table: 'a.b.c' }, /"table" must be/],
    [{ table: 'x'.repeat(51) }, /"table" must be/],
    [{ prefix: 'é'.repeat(129) }, /"prefix" must be/],
    [{ prefix: 7 }, /"prefix" must be/],
    [{ strategy: 'advisory' }, /'lease' or 'row-lock'/],
    [{ strategy: 'row-lock', poolSize: 1 }, /at least 2 connections/],
    [{ poolSize: 0 }, /"poolSize" must be/],
    [{ cleanupAfter: 'soon' }, /"cleanupAfter" must be/],
    [{ restartGrace: -1 }, /"restartGrace" must be/],
    [{ createTables: 'no' }, /"createTables" must be/],
    [{ tokenOffset: -1 }, /"tokenOffset" must be/],
  ])('refuses %j', (options, message) => {
    expect(() => store(url, options)).toThrow(message);
  });

  it.each([undefined, {}, '', 'redis://:hunter2@127.0.0.1', new pg.Client()])(
    'refuses what is neither its URL nor a pool, without quoting it (%#)',
    (target) => {
      expect(() => store(target)).toThrow(`${kind}://`);
      expect(() => store(target)).not.toThrow('hunter2');
    },
  );

  it('takes its options from a URL', async () => {
    expect(await storeFromUrl(`${url}?strategy=row-lock&tokenOffset=5`)).toMatchObject({
      kind,
      tokenOffset: 5,
      capabilities: { sessionBound: true },
    });
    expect(store(`${url}?tokenOffset=5`).tokenOffset).toBe(5);
    expect(store(`${url}?tokenOffset=5`, { tokenOffset: 6 }).tokenOffset).toBe(6);
    await expect(storeFromUrl(`${url}?table=a-b`)).rejects.toThrow(/"table" must be/);
  });

  it('exports the DDL of format 1', () => {
    expect(ddl().join(';\n')).toMatchSnapshot();
    expect(() => ddl({ name: 'locks' })).toThrow(/Unknown option "name"/);
  });
});

it('refuses a malformed MySQL URL at once', () => {
  expect(() => mysqlStore('mysql://shop:pass/word@127.0.0.1/shop')).toThrow(/percent-encode/);
});

it('leaves the size of a given pool alone', () => {
  expect(() => postgresStore(new pg.Pool(), { poolSize: 3 })).toThrow(/needs a URL/);
});
