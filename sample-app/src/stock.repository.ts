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

  /** Takes one item from the row that has the caller's lock's name. False when it is empty. */
  async takeOne(): Promise<boolean> {
    const lock = currentLock();
    const left = await this.database.read(lock.key);
    if (left === 0) return false;
    // The token stops a holder that stalled past its lease from overwriting the next one's work.
    await this.database.write(lock.key, left - 1, this.hasTokens ? lock.token : undefined);
    return true;
  }
}
