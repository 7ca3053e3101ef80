import type { LockStore } from '../../contract/store.js';
import { ZooKeeperConnection } from './connection.js';
import { readSettings, type ZookeeperStoreOptions } from './options.js';

export type { CuratorRecipe } from './tree/format.js';
export type { ZookeeperAcl, ZookeeperStoreOptions } from './options.js';

/**
 * Keeps locks in ZooKeeper, as ephemeral sequential nodes that Curator's locks respect.
 * @param servers `host:port,host:port`, optionally followed by a `/chroot`; or a `zookeeper://` URL.
 */
export function zookeeperStore(servers: string, options: ZookeeperStoreOptions = {}): LockStore {
  const settings = readSettings(servers, options);
  return {
    kind: 'zookeeper',
    capabilities: {
      fifo: true,
      fencing: true,
      // A token is its node's czxid, and the next number belongs to whoever writes next.
      tokenSpans: false,
      readLocks: true,
      semaphores: true,
      holdAtLeast: true,
      weights: true,
      notes: true,
      sessionBound: true,
    },
    tokenOffset: settings.tokenOffset,
    connect: (context) => new ZooKeeperConnection(settings, context),
  };
}
