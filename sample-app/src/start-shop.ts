import { NestFactory } from '@nestjs/core';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import type { Database } from './database.js';
import { ShopModule } from './shop.module.js';

// Memory locks exclude nobody outside this process. A real app should insist on the variable.
export const storeUrl = process.env.LOCK_STORE_URL || 'memory://';

/** Starts one replica of the shop, and resolves its URL. */
export async function startShop(database: Database, port: number): Promise<string> {
  const app = await NestFactory.create(ShopModule.on(await storeFromUrl(storeUrl), database));
  // On SIGTERM, running holders finish and release before the process ends.
  app.enableShutdownHooks();
  await app.listen(port, '127.0.0.1');
  return app.getUrl();
}
