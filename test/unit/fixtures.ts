import { Test } from '@nestjs/testing';
import { LockModule, createLockService, memoryStore } from 'nestjs-distributed-lock';

export { setTimeout as sleep } from 'node:timers/promises';

const toClose = [];
afterEach(() => Promise.all(toClose.splice(0).map((closable) => closable.close())));

export function closeAfterTest(closable) {
  toClose.push(closable);
  return closable;
}

export function startLocks(options = {}) {
  const quiet = { logger: false, shutdownTimeout: 0 } as const;
  return closeAfterTest(createLockService({ store: memoryStore(), ...quiet, ...options }));
}

export function compileApp(metadata, options = {}) {
  const locks = LockModule.forRoot({
    store: memoryStore(),
    logger: false,
    shutdownTimeout: 0,
    ...options,
  });
  return Test.createTestingModule({
    ...metadata,
    imports: [...(metadata.imports ?? []), locks],
  }).compile();
}

export async function startApp(metadata, options = {}) {
  return closeAfterTest(await compileApp(metadata, options)).init();
}

/** A promise that the test resolves with `open`. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

export const caught = (promise) =>
  promise.then(
    () => Promise.reject(new Error('Expected a rejection')),
    (error) => error,
  );

/**
 * A memory store that records its requests. Setting `faults.<method>` puts a function in front of
 * that method: it gets the real call, and may fail, delay or change it.
 */
export function faultyStore(capabilities = {}) {
  const inner = memoryStore();
  const store = {
    ...inner,
    capabilities: { ...inner.capabilities, ...capabilities },
    inner,
    requests: [],
    faults: {} as any,
    contexts: [],
    closed: 0,
    fail(...methods) {
      for (const name of methods) store.faults[name] = () => Promise.reject(new Error('down'));
    },
    connect(context) {
      store.contexts.push(context);
      const connection = inner.connect(context);
      for (const name of [
        'acquire',
        'renew',
        'release',
        'ping',
        'transfer',
        'adopt',
        'annotate',
        'inspect',
      ]) {
        const real = connection[name].bind(connection);
        connection[name] = (...args) => {
          if (name !== 'inspect') store.requests.push(name);
          const send = () => real(...args);
          return store.faults[name] ? store.faults[name](send, ...args) : send();
        };
      }
      const close = connection.close.bind(connection);
      connection.close = () => (store.closed++, close());
      return connection;
    },
  };
  return store;
}

export function blockEventLoop(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}
