import fc from 'fast-check';
import { LockUsageError } from 'nestjs-distributed-lock';
import { zookeeperStore } from 'nestjs-distributed-lock/zookeeper';
import {
  decodeKey,
  encodeKey,
  holdName,
  newUuid,
  nodeNameLength,
  nodePrefix,
  parseNodeName,
} from '../../lib/stores/zookeeper/tree/format.js';
import { readSettings } from '../../lib/stores/zookeeper/options.js';
import { SessionValidity } from '../../lib/stores/zookeeper/client/session-validity.js';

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

  it('reads every access back from the names of its nodes, which fit their quota', () => {
    const count = fc.maxSafeNat().map((value) => Math.max(1, value));
    const semaphore = fc.tuple(count, count).map(([a, b]) => ({
      mode: 'write' as const,
      permits: Math.max(a, b),
      weight: Math.min(a, b),
    }));
    const access = fc.oneof(
      semaphore,
      fc.constant({ mode: 'read' as const, permits: 1, weight: 1 }),
    );
    const recipe = fc.constantFrom(
      'InterProcessMutex' as const,
      'InterProcessReadWriteLock' as const,
    );
    const property = fc.property(access, recipe, (access, recipe) => {
      const uuid = newUuid(access);
      const name = `${nodePrefix(uuid, access, recipe)}0000000007`;
      const expected = { ...access, uuid, sequence: 7 };
      expect(parseNodeName(name)).toEqual({ ...expected, isHold: false });
      expect(parseNodeName(holdName(uuid, access, name))).toEqual({ ...expected, isHold: true });
      expect(name.length).toBeLessThanOrEqual(nodeNameLength(access));
    });
    fc.assert(property, { seed: 1 });
  });

  it.each(['%', '%41', '%clock-1', '%annotation-1'])('finds no key in %s', (name) =>
    expect(decodeKey(name)).toBeUndefined(),
  );
});

describe('zookeeperStore', () => {
  it.each([
    ['zk', {}, ['zk 2181'], '/locks'],
    [' a:1, b:2 ,[::1]:3/app/ ', {}, ['a 1', 'b 2', '::1 3'], '/app/locks'],
    ['zookeeper://a:1/', { prefix: 'my/locks/' }, ['a 1'], '/my/locks'],
    ['a:1', { prefix: '/' }, ['a 1'], ''],
    ['a:1/x%20y?prefix=/shop', { prefix: undefined }, ['a 1'], '/x%20y/shop'],
    ['zookeeper://a:1?prefix=/shop', { prefix: '/code' }, ['a 1'], '/code'],
  ])('reads %j with %j', (text, options, servers, root) => {
    const settings = readSettings(text, options);
    expect(settings.servers.map(({ host, port }) => `${host} ${port}`)).toEqual(servers);
    expect(settings.root).toBe(root);
  });

  it.each([undefined, 2181, '', ',', ':2181', 'a:99999', 'a:port', 'u:secret?x@a'])(
    'refuses the servers %j without quoting them',
    (servers) => {
      const create = () => zookeeperStore(servers as string);
      expect(create).toThrow(LockUsageError);
      expect(create).toThrow(/^(?!.*secret).*host:port/);
    },
  );

  it.each([
    ['redis://a:1', /zookeeper:\/\//],
    ['u:secret@a?prefx=/shop', /^(?!.*secret).*"prefx"/],
    ['a?password=secret', /^(?!.*secret).*username/],
  ])('names the slip in %s', (url, message) => expect(() => zookeeperStore(url)).toThrow(message));

  it.each([
    ['u:a+b=c&d@zk', 'u:a+b=c&d'],
    ['zookeeper://u:a,b;c@zk1,zk2', 'u:a,b;c'],
    ['zookeeper://zk?user=u&password=ab+cd=', 'u:ab+cd='],
  ])('reads the credentials of %s', (url, digest) =>
    expect(readSettings(url, {}).digest).toBe(digest),
  );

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

describe('the validity of a ZooKeeper session', () => {
  function beating(until: number) {
    const validity = new SessionValidity(30_000);
    validity.connected(0, 12_000);
    for (let time = 1000; time <= until; time += 1000) validity.heartbeatAnswered(time, time + 10);
    return validity;
  }

  it('gains nothing from heartbeats that no write has confirmed', () =>
    expect(beating(10_000).safeUntil).toBe(12_000));

  it('counts from the last heartbeat that a follower must have reported before a write', () => {
    const validity = beating(10_000);
    validity.writeCommitted(10_000);
    expect(validity.safeUntil).toBe(6000 + 12_000);
    validity.writeCommitted(13_010);
    expect(validity.safeUntil).toBe(10_000 + 12_000);
  });

  it("does not confirm one server's heartbeats by a write through another", () => {
    const validity = beating(10_000);
    validity.connected(9000, 12_000);
    validity.writeCommitted(20_000);
    expect(validity.safeUntil).toBe(9000 + 12_000);
  });
});
