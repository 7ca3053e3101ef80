import { Controller, Get, Param } from '@nestjs/common';
import { DistributedLock } from 'nestjs-distributed-lock';

/** Two routes that do no work, so that a load test shows what the lock alone costs. */
@Controller('ping')
export class PingController {
  @Get('locked/:id')
  @DistributedLock({ key: 'ping:{id}' })
  locked(@Param('id') id: string): Promise<{ id: string }> {
    return Promise.resolve({ id });
  }

  @Get('unlocked/:id')
  unlocked(@Param('id') id: string): Promise<{ id: string }> {
    return Promise.resolve({ id });
  }
}
