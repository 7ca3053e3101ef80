import { Inject, Injectable } from '@nestjs/common';
import { currentLock } from 'nestjs-distributed-lock';
import { Database } from './database.js';

/** Whether the lock store gives fencing tokens. Redlock does not. */
export const HAS_TOKENS = Symbol('HAS_TOKENS');

@Injectable()
export class StockRepository {
  constructor(
    @Inject(Database) private readonly database: Database,
    @Inject(HAS_TOKENS) private readonly hasTokens: boolean,
  ) {}

  /** Takes one item, or resolves `false` when there is none. The caller holds the row's lock. */
  async takeOne(row: string, database = this.database): Promise<boolean> {
    const left = await database.read(row);
    if (left === 0) return false;
    // The token stops a holder that stalled past its lease from overwriting the next one's work.
    await database.write(row, left - 1, this.hasTokens ? currentLock().token : undefined);
    return true;
  }
}
