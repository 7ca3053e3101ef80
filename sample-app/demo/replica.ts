import { Logger } from '@nestjs/common';
import { startShop } from '../src/start-shop.js';
import { ParentDatabase } from './shared-database.js';

// With the demo gone there is no database, and nobody to stop this process.
process.on('disconnect', () => process.exit(1));

Logger.overrideLogger(['warn', 'error', 'fatal']);
process.send!({ url: await startShop(new ParentDatabase(), 0) });
