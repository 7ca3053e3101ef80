import { Inject, Injectable } from '@nestjs/common';
import { Cron, CronExpression } from '@nestjs/schedule';
import { OncePerTick } from 'nestjs-distributed-lock';
import { Database } from './database.js';

@Injectable()
export class ReportJob {
  constructor(@Inject(Database) private readonly database: Database) {}

  /** Every replica's timer fires, and one of them runs the tick. */
  @Cron(CronExpression.EVERY_SECOND)
  @OncePerTick({ key: 'report' })
  async send(): Promise<void> {
    await this.database.write('reports', (await this.database.read('reports')) + 1);
  }
}
