import { Inject, Injectable } from '@nestjs/common';
import { DistributedLock } from 'nestjs-distributed-lock';
import { Database } from './database.js';
import { StockRepository } from './stock.repository.js';

@Injectable()
export class OrderService {
  constructor(
    @Inject(Database) private readonly database: Database,
    @Inject(StockRepository) private readonly stock: StockRepository,
  ) {}

  /** Resolves the order's number, or nothing when the product is sold out. */
  @DistributedLock({ key: 'stock:{sku}', wait: '15s' })
  async place(sku: string): Promise<number | undefined> {
    if (!(await this.reserve(sku))) return undefined;
    const orderNumber = (await this.database.read(`orders:${sku}`)) + 1;
    await this.database.write(`orders:${sku}`, orderNumber);
    return orderNumber;
  }

  /** Safe to call alone. From `place` it re-enters the lock, with no request to the store. */
  @DistributedLock({ key: 'stock:{sku}' })
  async reserve(sku: string): Promise<boolean> {
    return this.stock.takeOne(`stock:${sku}`);
  }

  /** The bug that the lock prevents: buyers who read the same count all get the same item. */
  async reserveWithoutLock(sku: string): Promise<boolean> {
    const left = await this.database.read(`unlocked:${sku}`);
    if (left === 0) return false;
    await this.database.write(`unlocked:${sku}`, left - 1);
    return true;
  }
}
