import fc from 'fast-check';
import { LockUsageError } from 'nestjs-distributed-lock';
import { zookeeperStore } from 'nestjs-distributed-lock/zookeeper';
import { decodeKey, encodeKey } from '../../lib/stores/zookeeper/layout.js';
import { readSettings } from '../../lib/stores/zookeeper/options.js';
import { SessionClock } from '../../lib/stores/zookeeper/session-clock.js';

describe('ZooKeeper paths, format 1', () => {
  it.each([
    ['order:42', 'order:42'],
    ['Zoë 订单 {a}', 'Zoë 订单 {a}'],
    ['a/b', 'a%2Fb'],
    ['100%', '100%25'],
    ['.', '%2E'],
    ['..', '%2E%2E'],
    ['...', '...'],
    ['\0\n\x7f\x9f', '%00%0A%7F%C2%9F'],
    ['🔒\ue000\ufffd', '%F0%9F%94%92%EE%80%80%EF%BF%BD'],
  ])('stores the key %j as %s', (key, name) => expect(encodeKey(key)).toBe(name));

  it('reads every key back from its name', () => {
    const roundTrip = (key: string) => decodeKey(encodeKey(key)) === key;
    fc.assert(fc.property(fc.string({ unit: 'binary', minLength: 1 }), roundTrip), { seed: 1 });
  });

  it.each(['%', '%41', '%clock-1'])('finds no key in %s', (name) =>
    expect(decodeKey(name)).toBeUndefined(),
  );
});

describe('zookeeperStore', () => {
  it.each([
    ['zk', {}, ['zk 2181'], '/locks'],
    [' a:1, b:2 ,[::1]:3/app/ ', {}, ['a 1', 'b 2', '::1 3'], '/app/locks'],
    ['zookeeper://a:1/', { prefix: 'my/locks/' }, ['a 1'], '/my/locks'],
    ['a:1', { prefix: '/' }, ['a 1'], ''],
  ])('reads %j with %j', (text, options, servers, root) => {
    const settings = readSettings(text, options);
    expect(settings.servers.map(({ host, port }) => `${host} ${port}`)).toEqual(servers);
    expect(settings.root).toBe(root);
  });

  it.each([
    undefined,
    2181,
    '',
    ',',
    ':2181',
    'a:99999',
    'a:port',
    'redis://a:1',
    'u:secret@a?x=1',
  ])('refuses the servers %j without quoting them', (servers) => {
    const create = () => zookeeperStore(servers as string);
    expect(create).toThrow(LockUsageError);
    expect(create).toThrow(/^(?!.*secret).*host:port/);
  });

  it.each([
    [{ prefix: '/a/../b' }, /"prefix"/],
    [{ prefix: '/🔒' }, /"prefix"/],
    [{ sessionTimeout: 5 }, /"sessionTimeout"/],
    [{ sessionTimout: 5000 }, /Unknown option/],
    [{ curator: 'mutex' }, /InterProcessMutex/],
    [{ auth: 'user:secret' }, /^(?!.*secret).*"auth"/],
    [{ auth: { username: '', password: 'secret' } }, /^(?!.*secret).*"auth"/],
    [{ acl: [] }, /"acl"/],
    [{ acl: [{ scheme: 'auth', permissions: ['rw'] }] }, /"permissions"/],
  ])('refuses the options %j', (options, message) =>
    expect(() => zookeeperStore('a:1', options as any)).toThrow(message),
  );
});

describe('the clock of a ZooKeeper session', () => {
  function beating(until: number) {
    const clock = new SessionClock(30_000);
    clock.connected(0, 12_000);
    for (let time = 1000; time <= until; time += 1000) clock.heartbeatAnswered(time, time + 10);
    return clock;
  }

  it('gains nothing from heartbeats that no write has confirmed', () =>
    expect(beating(10_000).safeUntil).toBe(12_000));

  it('counts from the last heartbeat that a follower must have reported before a write', () => {
    const clock = beating(10_000);
    clock.writeCommitted(10_000);
    expect(clock.safeUntil).toBe(6000 + 12_000);
    clock.writeCommitted(13_010);
    expect(clock.safeUntil).toBe(10_000 + 12_000);
  });

  it("does not confirm one server's heartbeats by a write through another", () => {
    const clock = beating(10_000);
    clock.connected(9000, 12_000);
    clock.writeCommitted(20_000);
    expect(clock.safeUntil).toBe(9000 + 12_000);
  });
});
