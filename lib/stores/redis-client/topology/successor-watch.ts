import { setMaxListeners } from 'node:events';
import type { RedisOptions } from 'ioredis';
import { readInfo } from '../commands/server-info.js';
import type { ClientSetup } from '../config/setup.js';
import { withClient } from '../connection/dial.js';
import type { Ticker } from '../connection/ticker.js';
import type { Primary } from '../primary.js';

const LOOKUP_PAUSE = 400;

/**
 * An open socket stays with its server when the address moves on. Holders must follow within the
 * successor's grace period, however long `storeTimeout` is. So while the primary is silent, or has
 * locks that a replica lacks, this looks where a new connection leads.
 */
export class SuccessorWatch {
  private readonly closing = new AbortController();
  private nextLookupAt = 0;

  constructor(
    private readonly primary: Primary,
    private readonly options: RedisOptions,
    private readonly setup: ClientSetup,
    ticker: Ticker,
  ) {
    // Lookups overlap, since one that went to a dead host takes long to fail.
    setMaxListeners(0, this.closing.signal);
    ticker.listeners.add((isProbeDue) => {
      const isNeeded = primary.connection.isSilent || (isProbeDue && primary.replicas.mayLackLocks);
      if (!isNeeded || !primary.lastId || ticker.now() < this.nextLookupAt) return;
      this.nextLookupAt = ticker.now() + LOOKUP_PAUSE;
      this.lookUp().catch(() => undefined);
    });
  }

  close(): void {
    this.closing.abort();
  }

  private async lookUp(): Promise<void> {
    const { primary, options, setup, closing } = this;
    const { connection } = primary;
    const { generation } = connection;
    const info = await withClient(options, setup, (client) => readInfo(client), closing.signal);
    if (info?.role === 'slave' || generation !== connection.generation) return;
    // With no run id, the sign is that a new socket is answered where the old one is not.
    const hasMoved = info?.run_id ? !info.run_id.startsWith(primary.lastId!) : connection.isSilent;
    if (hasMoved) connection.drop(new Error('Another server has taken the place of the primary'));
  }
}
