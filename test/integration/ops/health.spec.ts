import { Controller, Get, type INestApplication, Param } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Test } from '@nestjs/testing';
import { LockModule, LockUsageError, memoryStore } from 'nestjs-distributed-lock';
import { LockHealthIndicator } from 'nestjs-distributed-lock/health';
import { redisStore } from 'nestjs-distributed-lock/redis';
import { type RedisServer, startRedis } from '../../support/servers/redis.js';
import { until } from '../../support/until.js';

@Controller('health')
class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly locks: LockHealthIndicator,
  ) {}

  @Get(':store')
  @HealthCheck()
  check(@Param('store') store: string) {
    return this.health.check([() => this.locks.pingCheck('locks', { store })]);
  }
}

describe('LockHealthIndicator', () => {
  const down = { locks: { status: 'down', message: 'The lock store does not answer' } };
  let redis: RedisServer;
  let app: INestApplication;

  async function check(store: string) {
    const response = await fetch(`${await app.getUrl()}/health/${store}`);
    return { status: response.status, details: (await response.json()).details };
  }

  beforeAll(async () => {
    redis = await startRedis();
    const module = await Test.createTestingModule({
      imports: [
        TerminusModule.forRoot({ logger: false }),
        LockModule.forRoot({
          store: redisStore(redis.url),
          stores: { local: memoryStore() },
          storeTimeout: 300,
          logger: false,
        }),
      ],
      controllers: [HealthController],
      providers: [LockHealthIndicator],
    }).compile();
    app = module.createNestApplication();
    await app.listen(0, '127.0.0.1');
  });

  afterAll(async () => {
    await app.close();
    await redis.stop();
  });

  it('follows the store down and up again, and keeps stores apart', async () => {
    await until(async () => (await check('default')).status === 200);

    redis.freeze();
    expect(await check('default')).toEqual({ status: 503, details: down });
    expect(await check('local')).toEqual({ status: 200, details: { locks: { status: 'up' } } });

    redis.thaw();
    await until(async () => (await check('default')).status === 200);
  });

  it('does not report a misspelt store name or option as a state of health', async () => {
    const indicator = app.get(LockHealthIndicator);
    await expect(indicator.pingCheck('locks', { store: 'locl' })).rejects.toThrow(LockUsageError);
    await expect(indicator.pingCheck('locks', { stor: 'local' })).rejects.toThrow(LockUsageError);
  });

  it('throws HealthCheckError where Terminus has it, since version 10 needs that', async () => {
    class HealthCheckError extends Error {
      constructor(
        message: string,
        readonly causes: unknown,
      ) {
        super(message);
      }
    }
    await jest.isolateModulesAsync(async () => {
      jest.doMock('@nestjs/terminus', () => ({ HealthCheckError }));
      const { LockStoreError } = await import('nestjs-distributed-lock');
      const health = await import('nestjs-distributed-lock/health');
      const indicator = new health.LockHealthIndicator({
        ping: () => Promise.reject(new LockStoreError('down')),
      });

      const error = await indicator.pingCheck('locks').catch((error) => error);
      expect(error).toBeInstanceOf(HealthCheckError);
      expect(error.causes).toEqual(down);
    });
  });
});
