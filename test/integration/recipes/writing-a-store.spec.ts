import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import { startRedis } from '../../support/servers/redis.js';
import type { TestServer } from '../../support/servers/server.js';
import { codeBlocks, runExample } from './examples.js';

const [source] = codeBlocks('writing-a-store.md', 'ts') as [string];

let server: TestServer;
beforeAll(async () => {
  server = await startRedis();
});
afterAll(() => server?.stop());

it('shows a whole store in under 100 lines', () => {
  expect(source.split('\n').length).toBeLessThan(100);
});

describeStoreContract("the docs' example", {
  createStore: () => runExample(source).exampleStore(server.url),
});
