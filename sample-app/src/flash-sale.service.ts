import { Inject, Injectable } from '@nestjs/common';
import { DistributedLock, shardOf } from 'nestjs-distributed-lock';
import { StockRepository } from './stock.repository.js';

const SEGMENTS = 4;

/**
 * One hot product, sold by four buyers at a time. Shards do not exclude each other, so each one
 * guards a row of its own: `sale:book:0` to `sale:book:3`.
 */
@Injectable()
export class FlashSaleService {
  constructor(@Inject(StockRepository) private readonly stock: StockRepository) {}

  async buy(sku: string, buyerId: string): Promise<boolean> {
    if (await this.takeFromOwnSegment(sku, buyerId)) return true;
    // An empty segment is not a sold-out product. Holding one at a time, buyers cannot deadlock.
    for (let segment = 0; segment < SEGMENTS; segment++) {
      if (await this.takeFromSegment(sku, segment)) return true;
    }
    return false;
  }

  @DistributedLock({ key: 'sale:{sku}', shards: SEGMENTS, shardBy: '{buyerId}' })
  private async takeFromOwnSegment(sku: string, buyerId: string): Promise<boolean> {
    return this.stock.takeOne(`sale:${sku}:${shardOf(buyerId, SEGMENTS)}`);
  }

  /** A shard's key is `<key>:<n>`, so this takes the same locks as the method above. */
  @DistributedLock({ key: 'sale:{sku}:{segment}' })
  private async takeFromSegment(sku: string, segment: number): Promise<boolean> {
    return this.stock.takeOne(`sale:${sku}:${segment}`);
  }
}
