import {
  createLockService,
  type LockModuleOptions,
  type LockService,
} from 'nestjs-distributed-lock';
import { redlockStore, type RedlockStoreOptions } from 'nestjs-distributed-lock/redlock';
import { type RedlockServer, startRedlockNodes } from '../../support/servers/redlock.js';
import { until } from '../../support/until.js';

/** Three servers for the tests of one file, and services on them that close after each test. */
export function useRedlock() {
  const services: LockService[] = [];
  const fixture = {
    server: undefined as unknown as RedlockServer,

    /** A service that has reached all of its servers, none of which is still in its grace. */
    async connect(
      options: RedlockStoreOptions = {},
      { urls = fixture.server.urls, ...rest }: Partial<LockModuleOptions> & { urls?: any[] } = {},
    ): Promise<LockService> {
      const locks = fixture.track({ store: redlockStore(urls, options), ...rest });
      const lock = await until(() => locks.tryAcquire(`warm-up-${services.length}`));
      await until(async () => (await fixture.copiesOf(`*${lock.key}`)) === 3);
      await lock.release();
      return locks;
    },

    track(options: LockModuleOptions): LockService {
      const locks = createLockService({ logger: false, shutdownTimeout: 0, ...options });
      services.push(locks);
      return locks;
    },

    /** On how many of the servers a name matches. */
    async copiesOf(pattern: string, nodes = fixture.server.nodes): Promise<number> {
      const found = await Promise.all(nodes.map((node) => node.call<string[]>('KEYS', pattern)));
      return found.filter((names) => names.length > 0).length;
    },
  };

  beforeAll(async () => {
    fixture.server = await startRedlockNodes();
  });
  afterEach(async () => {
    fixture.server.thaw();
    await Promise.all(services.map((locks) => locks.close()));
    await Promise.all(fixture.server.nodes.map((node) => node.running || node.restart()));
  });
  afterAll(() => fixture.server?.stop());
  return fixture;
}
