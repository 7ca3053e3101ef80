import { casStore } from 'nestjs-distributed-lock/store-kit';
import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import { MapServer } from './map-backend.js';

const server = new MapServer();
// A back end may be unable to tell any outcome.
let writes = 0;
server.report = (outcome) => (writes++ % 3 === 0 ? undefined : outcome);

describeStoreContract('compare-and-set', {
  createStore: () =>
    casStore({ kind: 'map', connect: (context) => server.full(context), restartGrace: 200 }),
});
