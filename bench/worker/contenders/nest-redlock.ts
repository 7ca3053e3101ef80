import { createRequire } from 'node:module';
import type * as NestRedlock from '@anchan828/nest-redlock';
import { Injectable } from '@nestjs/common';
import type { Endpoint, Kind, Tuning } from '../../protocol.js';
import { keyOf, threeKeysOf, TTL, type Locked, type Work } from '../contender.js';
import { startApp } from '../nest-app.js';
import { redisClients, redlockSettings } from '../redis-clients.js';

// Node cannot load its ES module build, whose imports have no file extensions.
const require = createRequire(import.meta.url);
const { Redlock, RedlockModule } = require('@anchan828/nest-redlock') as typeof NestRedlock;

@Injectable()
class Orders {
  @Redlock((_self, id: string) => keyOf(id), TTL)
  process(_id: string, work: Work): Promise<void> {
    return work();
  }

  @Redlock((_self, id: string) => threeKeysOf(id), TTL)
  processThree(_id: string, work: Work): Promise<void> {
    return work();
  }
}

export async function open(endpoint: Endpoint, kind: Kind, tuning: Tuning): Promise<Locked> {
  const module = RedlockModule.register({
    clients: redisClients(endpoint, tuning),
    settings: redlockSettings(tuning),
  });
  const orders = (await startApp(module, [Orders])).get(Orders);
  return kind === 'three-key'
    ? (id, work) => orders.processThree(id, work)
    : (id, work) => orders.process(id, work);
}
