import type { INestApplicationContext, Type } from '@nestjs/common';
import { LockModule } from 'nestjs-distributed-lock';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import type { Endpoint } from '../protocol.js';
import { startApp } from './nest-app.js';

/** Sets nothing but the store: metrics, fencing, the watchdog and the breaker are all on. */
export async function startOurApp(
  { url }: Endpoint,
  providers?: Type[],
): Promise<INestApplicationContext> {
  return startApp(LockModule.forRoot({ store: await storeFromUrl(url) }), providers);
}
