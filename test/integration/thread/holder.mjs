// Holds a lock with renew: 'thread', and prints what it sees as lines of JSON.
import { writeSync } from 'node:fs';
import { pathToFileURL } from 'node:url';

const { lib, url, key, options, steps } = JSON.parse(process.env.HOLDER);
const { createLockService } = await import(pathToFileURL(`${lib}/index.js`));
const { storeFromUrl } = await import(pathToFileURL(`${lib}/stores/store-from-url.js`));

const say = (message) => writeSync(1, `${JSON.stringify(message)}\n`);
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

const actions = {
  block: (lock, ms) => (block(ms), lock.held),
  blockUntilLost(lock, ms) {
    for (let waited = 0; waited < ms && lock.held; waited += 20) block(20);
    return lock.held;
  },
  extend: (lock, ttl) => lock.extend(ttl).then(() => lock.held),
  reenter: (lock) => locks.withLock(key, () => lock.held),
};

async function work(lock) {
  say('entered');
  for (const [action, argument] of steps) {
    const held = actions[action](lock, argument);
    say(held instanceof Promise ? await held : held);
  }
}

const locks = createLockService({
  store: await storeFromUrl(url),
  logger: false,
  storeTimeout: '10s',
});
await locks.withLock(key, work, { renew: 'thread', wait: '30s', ...options }).then(
  () => say('resolved'),
  (error) => say(error.code === 'LOCK_USAGE' ? error.message : error.code),
);
await locks.close();
