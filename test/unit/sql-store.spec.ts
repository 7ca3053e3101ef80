import { mysqlDdl, mysqlStore } from 'nestjs-distributed-lock/mysql';
import { postgresDdl, postgresStore } from 'nestjs-distributed-lock/postgres';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import pg from 'pg';
import { KeyState } from '../../lib/stores/sql/key-state.js';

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

describe("a key's state", () => {
  const NOW = 1_700_000_000_000_000;
  const a = { session: 'aaaaaaaaaaaa', host: 'web-1', pid: 1 };
  const b = { session: 'bbbbbbbbbbbb', host: 'wéb-2', pid: 2 };
  const claim = (id: number, fields = {}) => {
    const plain = { key: 'k', mode: 'write', permits: 1, ttl: 30_000, holdAtLeast: 0 } as const;
    return { id, queue: true, tokenSpan: 1, ...plain, ...fields };
  };
  const at = (ms: number, me: typeof a, previous?: KeyState) =>
    new KeyState({ now: NOW + ms * 1000, floor: 0, state: previous?.encode() }, me);

  function heldAndAwaited() {
    const held = at(0, a);
    held.acquire(claim(1, { tokenSpan: 10 }), 'aaaaaaaaaaaa1');
    const awaited = at(1, b, held);
    awaited.acquire(claim(2, { mode: 'read' }));
    return awaited;
  }

  it('is stored in format 1', () => {
    expect(JSON.parse(heldAndAwaited().encode())).toEqual([
      NOW + 9,
      [
        ['aaaaaaaaaaaa', 'web-1', 1, NOW + 2e6],
        ['bbbbbbbbbbbb', 'w%C3%A9b-2', 2, NOW + 2e6 + 1000],
      ],
      [[0, 1, 1, NOW, NOW, NOW + 30e6, 'aaaaaaaaaaaa1']],
      [[1, 2, 0, NOW + 1000, 30e6, 1]],
    ]);
  });

  it('hands another process a short lease, since it may have died', () => {
    const released = at(501, a, heldAndAwaited());
    released.release(1, 0);
    expect(released.calls).toMatchObject([{ session: b.session, id: 2 }]);
    expect(at(501, b, released).grantOf(2)?.ttl).toBe(2000);
  });

  it('keeps tokens growing, and the row alive past them, when the clock is set back', () => {
    const released = at(-60_000, a, heldAndAwaited());
    released.release(1, 0);
    expect(released.holders).toMatchObject([{ token: NOW + 10 }]);
    expect(released.expiresAt).toBeGreaterThanOrEqual(NOW + 10);
  });

  it('needs no write for a refusal, or for a waiter that has just asked', () => {
    const state = at(100, b, heldAndAwaited());
    expect(state.acquire(claim(3, { queue: false }))).toBe('refused');
    expect(state.acquire(claim(2))).toBe('waiting');
    expect(state.changed).toBe(false);
  });
});
