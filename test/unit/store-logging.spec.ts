import { inspect } from 'node:util';
import { storeFromUrl } from 'nestjs-distributed-lock/url';

it.each([
  'redis://:hunter2@127.0.0.1:1',
  'redlock://:hunter2@127.0.0.1:1,127.0.0.1:2,127.0.0.1:3',
  'postgres://app:hunter2@127.0.0.1:1/shop',
  'mysql://app:hunter2@127.0.0.1:1/shop',
  'zookeeper://app:hunter2@127.0.0.1:1',
])('shows a logger no password of %s', async (url) => {
  const store = await storeFromUrl(url);
  expect(inspect(store, { depth: 9 }) + JSON.stringify(store)).not.toContain('hunter2');
});
