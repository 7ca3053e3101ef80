import { Inject, Injectable } from '@nestjs/common';
import { EventEmitter2, OnEvent } from '@nestjs/event-emitter';
import { DistributedLock } from 'nestjs-distributed-lock';
import { Database } from './database.js';

const PRICE = 30;
const CASHBACK = 5;

@Injectable()
export class WalletService {
  constructor(
    @Inject(Database) private readonly database: Database,
    @Inject(EventEmitter2) private readonly events: EventEmitter2,
  ) {}

  @DistributedLock({ key: 'wallet:{owner}' })
  async pay(owner: string): Promise<void> {
    this.events.emit('wallet.paid', owner);
    await this.add(owner, -PRICE);
  }

  /** Nobody awaits a handler, so it does not re-enter the lock of `pay`: it waits for its turn. */
  @OnEvent('wallet.paid')
  @DistributedLock({ key: 'wallet:{owner}' })
  async giveCashback(owner: string): Promise<void> {
    await this.add(owner, CASHBACK);
  }

  private async add(owner: string, amount: number): Promise<void> {
    const row = `wallet:${owner}`;
    await this.database.write(row, (await this.database.read(row)) + amount);
  }
}
