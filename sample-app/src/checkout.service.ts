import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable } from '@nestjs/common';
import { DistributedLock, LockService } from 'nestjs-distributed-lock';
import { Database } from './database.js';
import { StockRepository } from './stock.repository.js';
import { inTransaction } from './transaction.js';

const PAYMENT_MS = 20;

@Injectable()
export class CheckoutService {
  constructor(
    @Inject(Database) private readonly database: Database,
    @Inject(LockService) private readonly locks: LockService,
    @Inject(StockRepository) private readonly stock: StockRepository,
  ) {}

  /**
   * The scope keeps the lock of `reserve` until the commit. A `@Transactional()` of nestjs-cls or
   * typeorm-transactional is a scope by itself.
   */
  checkout(sku: string): Promise<boolean> {
    return this.locks.scope(() =>
      inTransaction(this.database, async (transaction) => {
        if (!(await this.reserve(transaction, sku))) return false;
        // The new count is not committed yet. A buyer who got the lock now would read the old one.
        await sleep(PAYMENT_MS);
        return true;
      }),
    );
  }

  @DistributedLock({ key: 'shelf:{sku}', wait: '15s' })
  private async reserve(transaction: Database, sku: string): Promise<boolean> {
    return this.stock.takeOne(`shelf:${sku}`, transaction);
  }
}
