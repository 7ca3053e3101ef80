import { tempFolder } from '../../support/cleanup.js';
import { createCertificate } from '../../support/servers/certificate.js';
import { startRedisNode } from '../../support/servers/redis.js';
import { sleep, until } from '../../support/until.js';
import { afterTest, app, queued, redis, STORE_ERROR } from '../redis/fixture.js';
import { eager, mentioning, problemsOf, replicated, warningsOf } from './fixture.js';
import { hideInfo, hideReplication, refuse, refuseKeylessScripts, service } from './service.js';

/** One node that has every slot, and announces the port of a proxy as its own. */
async function clusterBehind(start: (port: number) => ReturnType<typeof service>) {
  const node = afterTest(await startRedisNode({}, 'cluster'), (started) => started.stop());
  const proxy = await start(node.port);
  const announced = ['cluster-announce-ip', '127.0.0.1', 'cluster-announce-port', proxy.port];
  await node.call('CONFIG', 'SET', ...announced);
  await node.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await until(async () => (await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok'));
  return proxy;
}

it('locks on a cluster that refuses WAIT, CLUSTER NODES and scripts with no keys', async () => {
  const nodes = (words: string[]) => (words[1] === 'NODES' ? refuse('cluster')(words) : undefined);
  const rules = [refuse('wait'), refuseKeylessScripts, nodes];
  const { port } = await clusterBehind((target) => service(target, rules));
  const locks = app(`redis+cluster://127.0.0.1:${port}`, { restartGrace: 1 });
  expect(await locks.withLock(['a', 'b', 'c', 'd'], () => 'ran')).toBe('ran');
  expect(await problemsOf(locks)).toEqual([]);
});

it('grants without WAIT beside a replica, and says what is left', async () => {
  const { primary } = await replicated();
  const { url } = await service(primary.port, [refuse('wait')]);
  const locks = app(url, { restartGrace: 1 });
  const warnings = warningsOf(locks);
  for (const key of ['a', 'b']) await locks.withLock(key, () => {});
  expect(warnings).toEqual([expect.stringContaining('refuses WAIT')]);
  expect(await problemsOf(locks)).toEqual([mentioning('refuses WAIT')]);

  const pinned = app(url, { restartGrace: 1, replicas: 1 });
  await expect(pinned.acquire('c')).rejects.toThrow('refuses WAIT');
  expect(await problemsOf(pinned)).toContainEqual(mentioning('refuses WAIT', 'error'));
});

it('finds a replica that INFO hides, and waits for it', async () => {
  const { primary, stream } = await replicated();
  const { url } = await service(primary.port, [hideReplication]);
  const locks = app(url, eager, 2000);
  const warnings = warningsOf(locks);
  await until(() => locks.withLock('a', () => true));
  expect(warnings).toContainEqual(expect.stringContaining('does not list its replicas'));
  expect(await problemsOf(locks)).toContainEqual(mentioning('does not list its replicas'));
  stream.freeze();
  await expect(locks.acquire('k')).rejects.toMatchObject(STORE_ERROR);
});

it.each([
  ['hides run_id', [hideInfo('run_id'), hideReplication]],
  ['has no INFO', [refuse('info')]],
])('keeps a lock through a restart onto an old snapshot, on a server that %s', async (_, rules) => {
  const server = await redis();
  const { url } = await service(server.port, rules);
  const a = app(url);
  await a.withLock('before', () => {});
  await server.call('SAVE');
  const lock = await a.acquire('k', { ttl: '5m' });
  await server.kill();
  await server.restart();
  expect(await app(url).tryAcquire('k')).toBeNull();
  expect(lock.held).toBe(true);
  expect(await problemsOf(a)).toContainEqual(mentioning('no run_id'));
});

it('agrees again on a stand-in for run_id after the scripts were flushed', async () => {
  const server = await redis();
  const { url } = await service(server.port, [hideInfo('run_id')]);
  const options = { restartGrace: 300 };
  const a = app(url, options);
  const lock = await a.acquire('k', { ttl: '5m' });
  await server.call('SCRIPT', 'FLUSH');
  const b = app(url, options);
  for (let i = 0; i < 20; i++) await [a, b][i % 2]!.withLock('other', () => {});
  expect(await b.tryAcquire('k')).toBeNull();
  await lock.release();
});

it('hands over by polling when PUBLISH and SUBSCRIBE are renamed', async () => {
  const config = ['rename-command PUBLISH ""', 'rename-command SUBSCRIBE ""'];
  const { url } = await redis({ config });
  const [a, b] = [app(url, { restartGrace: 1 }), app(url, { restartGrace: 1 })];
  const lock = await a.acquire('k');
  const next = b.withLock('k', () => 'ran', { wait: '20s' });
  await queued(a, 'k', 1);
  await lock.release();
  expect(await next).toBe('ran');
  expect(await problemsOf(a)).toContainEqual(mentioning('PUBLISH and SUBSCRIBE'));
});

it.each(['eval', 'hset'])('names a renamed %s as the cause', async (command) => {
  const locks = app((await redis({ config: [`rename-command ${command} ""`] })).url);
  await expect(locks.acquire('k')).rejects.toThrow(`may not run ${command}`);
  expect(await problemsOf(locks)).toContainEqual(mentioning(command, 'error'));
});

it('names a proxy that hangs up on what it does not know, as twemproxy does', async () => {
  const { port } = await redis();
  const unknown = ['info', 'wait', 'subscribe', 'time'];
  const { url } = await service(port, [
    ([name]) => (unknown.includes(name!) ? 'hang up' : undefined),
  ]);
  const locks = app(url, {}, 2000);
  await expect(locks.acquire('k')).rejects.toThrow('twemproxy');
  await expect(locks.diagnose()).rejects.toThrow('twemproxy');
});

it('sends nothing for seconds on end once it is idle, and then locks again', async () => {
  const { primary } = await replicated();
  const { url, commands } = await service(primary.port);
  const locks = app(url, eager);
  await locks.withLock('k', () => {});
  await until(async () => {
    const before = commands.length;
    await sleep(2000);
    return commands.length === before;
  });
  commands.length = 0;
  await locks.acquire('k');
  expect(commands).toContain('wait');
});

it('takes a private CA from a URL, with a certificate that names only the host', async () => {
  const folder = afterTest(tempFolder('certificate'), (made) => made.remove());
  const certificate = createCertificate(folder.path, 'DNS:localhost');
  const cluster = await clusterBehind((port) => service(port, [], certificate));
  const single = await service((await redis()).port, [], certificate);
  const query = `?restartGrace=0&family=4&tlsCa=${certificate.caFile}`;
  const json = encodeURIComponent(JSON.stringify({ ca: certificate.ca }));
  for (const url of [
    `redis+cluster://localhost:${cluster.port}${query}&tls=true`,
    `rediss://localhost:${single.port}${query}`,
    `rediss://127.0.0.1:${single.port}${query}&tlsServername=localhost`,
    `redis://localhost:${single.port}?restartGrace=0&family=4&tls=${json}`,
  ]) {
    expect(await app(url).withLock('k', () => 'ran')).toBe('ran');
  }
  const names = [...single.sockets].map((socket) => (socket as any).servername);
  expect(new Set(names)).toEqual(new Set(['localhost', undefined]));

  const refusals = [
    [`redis+cluster://localhost:${cluster.port}?family=4&tls=true`, /self.signed/],
    [`redis+cluster://127.0.0.1:${cluster.port}${query}`, /altnames/],
  ] as const;
  await Promise.all(
    refusals.map(([url, cause]) => expect(app(url, {}, 2000).acquire('k')).rejects.toThrow(cause)),
  );
});

it('points to TLS where the two sides disagree on it', async () => {
  const [secure, plain] = await Promise.all([redis({ tls: true }), redis()]);
  const urls = [
    secure.url.replace('rediss', 'redis'),
    secure.url.replace('rediss', 'redis+cluster'),
    plain.url.replace('redis', 'rediss'),
  ];
  await Promise.all(
    urls.map((url) => expect(app(url, {}, 2000).acquire('k')).rejects.toThrow('TLS')),
  );
});
