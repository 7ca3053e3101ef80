import {
  Body,
  Controller,
  GoneException,
  Inject,
  Param,
  ParseIntPipe,
  Post,
  Put,
} from '@nestjs/common';
import { currentLock, DistributedLock, LockLostError, LockService } from 'nestjs-distributed-lock';
import { Database } from './database.js';

/** An edit lock: one request takes it, and a later one, on any replica, saves and releases. */
@Controller('price-edits')
export class PriceEditController {
  constructor(
    @Inject(Database) private readonly database: Database,
    @Inject(LockService) private readonly locks: LockService,
  ) {}

  /** Answers 429 while someone else has the form open, for at most five minutes. */
  @Post(':sku')
  @DistributedLock({ key: 'price:{sku}', wait: 0 })
  async open(@Param('sku') sku: string): Promise<{ price: number; ticket: string }> {
    const price = await this.database.read(`price:${sku}`);
    return { price, ticket: await currentLock().transfer({ ttl: '5m' }) };
  }

  @Put(':ticket')
  async save(
    @Param('ticket') ticket: string,
    @Body('price', ParseIntPipe) price: number,
  ): Promise<void> {
    await using lock = await this.locks.adopt(ticket).catch((error: unknown) => {
      throw error instanceof LockLostError ? new GoneException('This edit has ended') : error;
    });
    // The row comes from the lock, so a ticket can change only the price that it was issued for.
    await this.database.write(lock.key, price, lock.token);
  }
}
