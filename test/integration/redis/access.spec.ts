import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { inspect } from 'node:util';
import { app, queued, redis, STORE_ERROR } from './fixture.js';

const eager = { restartGrace: 0 };

const [, documented] = /ACL SETUSER locks ([^`]*)/.exec(
  readFileSync('docs/stores/redis-connections.md', 'utf8'),
)!;

async function withUser(...changes: string[]) {
  const server = await redis();
  await server.call('ACL', 'SETUSER', 'locks', ...documented.trim().split(/\s+/), ...changes);
  return { server, url: `redis://locks:secret@127.0.0.1:${server.port}` };
}

async function handOver(locks: ReturnType<typeof app>) {
  const lock = await locks.acquire('k');
  const next = locks.acquire('k', { wait: '20s' });
  await queued(locks, 'k', 1);
  await lock.release();
  await (await next).release();
}

const problemsOf = async (locks: ReturnType<typeof app>) =>
  (await locks.diagnose()).filter(({ severity }) => severity !== 'ok');

describe('access', () => {
  it('works over TLS with a password, and checks the certificate', async () => {
    const password = 'p@ss/w+rd=';
    const { port, tls, url } = await redis({ tls: true, password });
    await handOver(app({ host: '127.0.0.1', port, password, tls: { ca: tls!.ca } }, eager));
    await expect(app(url, eager, 1000).acquire('k')).rejects.toMatchObject(STORE_ERROR);
  });

  it('outlives a second error of a socket, as a failed TLS handshake can give', async () => {
    const sockets: Socket[] = [];
    const collect = (message: any) => sockets.push(message.socket);
    const { url } = await redis();
    subscribe('net.client.socket', collect);
    const locks = app(url, eager);
    await locks.ping();
    unsubscribe('net.client.socket', collect);

    const open = sockets.filter((socket) => !socket.destroyed);
    expect(open).not.toEqual([]);
    for (const socket of open) {
      socket.emit('error', new Error('self-signed certificate'));
      socket.emit('error', new Error('tlsv1 alert decode error'));
    }
    expect(await locks.withLock('k', () => 'ran')).toBe('ran');
  });

  it('names a wrong password as the cause, and shows it nowhere', async () => {
    const { port } = await redis({ password: 'right' });
    const error = await app(`redis://:hunter2@127.0.0.1:${port}`)
      .acquire('k')
      .catch((e) => e);
    expect(error).toMatchObject({ ...STORE_ERROR, message: expect.stringContaining('WRONGPASS') });
    expect(inspect(error, { depth: 9, showHidden: true })).not.toContain('hunter2');
  });

  it('needs no more than the documented rights', async () => {
    const { server, url } = await withUser();
    const locks = app(url);
    await handOver(locks);
    await (await locks.acquire('k')).extend('1m');
    for await (const { key } of locks.list()) expect(await locks.forceRelease(key)).toBe(true);
    await locks.withLock('k', () => {}, { holdAtLeast: '1m' });
    expect(await problemsOf(locks)).toEqual([]);
    expect(await server.call('ACL', 'LOG')).toEqual([]);
  });

  it.each([['-publish'], ['resetchannels']])('hands over by polling with %s', async (change) => {
    const locks = app((await withUser(change)).url, eager);
    await handOver(locks);
    const rights = { severity: 'warning', remedy: expect.stringContaining('+publish') };
    expect(await problemsOf(locks)).toContainEqual(expect.objectContaining(rights));
  });

  it('writes nothing as a user that could not finish a script', async () => {
    const { server, url } = await withUser('-hdel');
    const locks = app(url);
    await expect(locks.acquire('k')).rejects.toThrow('may not run hdel');
    expect(await server.call('DBSIZE')).toBe(0);
    expect(await problemsOf(locks)).toMatchObject([
      { remedy: expect.stringContaining('+hdel') },
      { message: expect.stringContaining('A trial lock failed') },
    ]);
  });

  it('does without INFO, and says what that costs', async () => {
    const locks = app((await withUser('-info')).url);
    await handOver(locks);
    const warning = { severity: 'warning', remedy: expect.stringContaining('+info') };
    expect(await problemsOf(locks)).toMatchObject([warning, warning]);
  });
});
