import { randomUUID } from 'node:crypto';
import { createLockService } from '../../index.js';
import type { LockService } from '../../index.js';
import type { LockStore, StoreCapabilities } from '../../contract/store.js';
import { Probe } from './probe.js';
import { PATIENCE } from './timing.js';

export type StoreFactory = () => LockStore | Promise<LockStore>;

/** The connections that all cases share, so that a run needs few of them. */
export class Fixture {
  can!: StoreCapabilities;
  clients!: readonly [LockService, LockService, LockService];
  probes!: readonly [Probe, Probe];
  private readonly opened: { close(): Promise<void> }[] = [];

  constructor(
    private readonly createStore: StoreFactory,
    readonly inProcess: boolean,
  ) {}

  async open(): Promise<void> {
    this.clients = await Promise.all([this.newClient(), this.newClient(), this.newClient()]);
    this.probes = await Promise.all([this.newProbe(), this.newProbe()]);
  }

  /** A service that has taken a lock already, so that no case pays for a slow start. */
  async newClient(adapt = (store: LockStore) => store): Promise<LockService> {
    const store = adapt(await this.createStore());
    this.can = store.capabilities;
    const client = createLockService({
      store,
      defaults: { wait: PATIENCE, ttl: 4 * PATIENCE },
      storeTimeout: PATIENCE,
      shutdownTimeout: 1000,
      breaker: false,
      logger: false,
    });
    this.opened.push(client);
    await client.withLock(`contract:${randomUUID()}`, () => Promise.resolve());
    return client;
  }

  async newProbe(): Promise<Probe> {
    const probe = new Probe(await this.createStore());
    this.opened.push(probe);
    await probe.connection.ping();
    return probe;
  }

  async close(): Promise<void> {
    await Promise.all(this.opened.map((opened) => opened.close()));
  }
}
