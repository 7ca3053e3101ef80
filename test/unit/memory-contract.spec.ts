import { memoryStore } from 'nestjs-distributed-lock';
import { describeStoreContract } from 'nestjs-distributed-lock/testing';

const store = memoryStore();

describeStoreContract('memory', { createStore: () => store, inProcess: true });
