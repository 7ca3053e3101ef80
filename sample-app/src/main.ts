import { Logger } from '@nestjs/common';
import { MemoryDatabase } from './database.js';
import { lockStore } from './lock-store.js';
import { startShop } from './start-shop.js';

const database = new MemoryDatabase({
  'stock:book': 100,
  'shelf:book': 100,
  'wallet:1': 100,
  'unlocked:book': 100,
  'sale:book:0': 0,
  'sale:book:1': 100,
});
const url = await startShop(database, Number(process.env.PORT ?? 3000));
Logger.log(`Listening on ${url}, with locks in ${lockStore.kind}`, 'Shop');
