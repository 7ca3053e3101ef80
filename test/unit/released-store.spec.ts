import { join } from 'node:path';
import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import { releasedTree } from '../support/released.js';

// It stands for a store that a user wrote against 0.1.0, and so knows none of the later capabilities.
const { memoryStore } = jest.requireActual(join(releasedTree(), 'lib/stores/memory/index.ts'));
const store = memoryStore();

describeStoreContract('0.1.0 memory', { createStore: () => store, inProcess: true });
