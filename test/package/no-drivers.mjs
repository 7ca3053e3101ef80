// Runs where the package is installed with none of its optional peers.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import * as imported from 'nestjs-distributed-lock';

const require = createRequire(import.meta.url);
const { peerDependenciesMeta } = require('nestjs-distributed-lock/package.json');

// The root has loaded, so it needs none of them. prom-client brings the OpenTelemetry API along.
for (const peer of Object.keys(peerDependenciesMeta).filter(
  (name) => name !== '@opentelemetry/api',
)) {
  assert.throws(() => require.resolve(peer), { code: 'MODULE_NOT_FOUND' }, `${peer} is installed`);
}
assert.equal(require('nestjs-distributed-lock').LockService, imported.LockService);

const locks = imported.createLockService({ store: imported.memoryStore() });
assert.equal(await locks.withLock('key', (lock) => lock.key), 'key');
await locks.close();

const drivers = {
  redis: /'ioredis'/,
  redlock: /'(ioredis|redlock)'/,
  zookeeper: /'node-zookeeper-client'/,
  postgres: /'pg'/,
  mysql: /'mysql2'/,
};
for (const [store, driver] of Object.entries(drivers)) {
  await assert.rejects(import(`nestjs-distributed-lock/${store}`), driver);
  assert.throws(() => require(`nestjs-distributed-lock/${store}`), driver);
}
console.log('done');
