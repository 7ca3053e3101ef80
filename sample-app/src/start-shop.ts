import { NestFactory } from '@nestjs/core';
import type { Database } from './database.js';
import { lockStore } from './lock-store.js';
import { ShopModule } from './shop.module.js';

/** Starts one replica of the shop, and resolves its URL. */
export async function startShop(database: Database, port: number): Promise<string> {
  const app = await NestFactory.create(ShopModule.on(lockStore, database));
  // On SIGTERM, running holders finish and release before the process ends.
  app.enableShutdownHooks();
  await app.listen(port, '127.0.0.1');
  return app.getUrl();
}
