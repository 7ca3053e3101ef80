// The sample shop in a process of its own, so that it shares no event loop with its clients.
import { Logger } from '@nestjs/common';
import { MemoryDatabase } from '../../sample-app/src/database.js';
import { startShop } from '../../sample-app/src/start-shop.js';

Logger.overrideLogger(['error', 'warn']);
process.on('disconnect', () => process.exit());
process.send!(await startShop(new MemoryDatabase({}), 0));
