import { Inject, Injectable } from '@nestjs/common';
import { Cron, CronExpression } from '@nestjs/schedule';
import { DistributedLock } from 'nestjs-distributed-lock';
import { Database } from './database.js';

@Injectable()
export class ReportJob {
  constructor(@Inject(Database) private readonly database: Database) {}

  /**
   * Every replica's timer fires, and one of them runs. The work takes milliseconds, so without
   * `holdAtLeast` a replica whose clock is a little behind would find the lock free and run it again.
   */
  @Cron(CronExpression.EVERY_SECOND)
  @DistributedLock({ key: 'report', holdAtLeast: '700ms', onBusy: 'skip' })
  async send(): Promise<void> {
    await this.database.write('reports', (await this.database.read('reports')) + 1);
  }
}
