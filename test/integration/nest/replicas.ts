import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { LockService, OncePerTick } from 'nestjs-distributed-lock';
import { until } from '../../support/until.js';
import { startContext } from './apps.js';

/** An app with one cron job, which adds the app to `runs`. Only `fireCron` fires it. */
export async function startReplica(runs, options = {}, cronTime = '* * * * *', zone = {}) {
  class Job {
    @Cron(cronTime, { ...zone, disabled: true })
    @OncePerTick({ key: 'job' })
    run() {
      runs.push(replica.app);
    }
  }
  const providers = [{ provide: 'job', useClass: Job }];
  const replica = await startContext({ imports: [ScheduleModule.forRoot()], providers }, options);
  return replica;
}

/** Does what the job's timer would when this replica's clock shows `time`, and waits for the run. */
export async function fireCron(app, time: number, { settle = true } = {}) {
  const job = app.get(SchedulerRegistry).getCronJob('job');
  job.lastExecution = new Date(time);
  await job.fireOnTick();
  if (!settle) return;
  const locks = app.get(LockService);
  const isOver = async () =>
    locks.engine.shutdown.isIdle && (await locks.inspect('job')).holders.length === 0;
  await until(isOver, { interval: 2 });
}
