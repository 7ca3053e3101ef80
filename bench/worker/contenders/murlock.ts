import { Injectable, type INestApplicationContext } from '@nestjs/common';
import { MurLock, MurLockModule, MurLockService } from 'murlock';
import type { Endpoint, Kind, Tuning } from '../../protocol.js';
import { TTL, type Locked, type Work } from '../contender.js';
import { startApp } from '../nest-app.js';
import { addressesOf } from '../redis-clients.js';

@Injectable()
class Orders {
  @MurLock(TTL, 'id')
  process(id: string, work: Work): Promise<void> {
    return work();
  }
}

let app: INestApplicationContext | undefined;

/** It runs on node-redis, which always pipelines. */
export async function open(endpoint: Endpoint, _kind: Kind, tuning: Tuning): Promise<Locked> {
  // All tunings share one app: each further app's AsyncLocalStorage would slow the others.
  app ??= await startApp(
    MurLockModule.forRoot({
      redisOptions: { socket: addressesOf(endpoint)[0] },
      blocking: true,
      wait: 1,
      maxAttempts: 1, // Required, but unused when blocking.
      logLevel: 'error', // Its quietest level: 'none' lets every line through.
    }),
    [Orders],
  );
  const orders = app.get(Orders);
  const { options } = app.get(MurLockService);
  return (id, work) => {
    options.wait = tuning.retryDelay ?? 1;
    return orders.process(id, work);
  };
}
