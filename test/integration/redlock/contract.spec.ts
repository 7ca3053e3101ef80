import { redlockStore } from 'nestjs-distributed-lock/redlock';
import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import { type RedlockServer, startRedlockNodes } from '../../support/servers/redlock.js';

describe.each([
  { nodes: 3, down: 0 },
  { nodes: 5, down: 2 },
])('with $down of $nodes servers down', ({ nodes, down }) => {
  let server: RedlockServer;

  beforeAll(async () => {
    server = await startRedlockNodes(nodes);
    await Promise.all(server.nodes.slice(0, down).map((node) => node.kill()));
  });
  afterAll(() => server?.stop());

  describeStoreContract('redlock', {
    createStore: () => redlockStore(server.urls, { restartGrace: 0 }),
  });
});
