import { ConfigurableModuleBuilder, Global, Inject, Module } from '@nestjs/common';
import type {
  BeforeApplicationShutdown,
  OnApplicationShutdown,
  OnModuleInit,
} from '@nestjs/common';
import { APP_INTERCEPTOR, ApplicationConfig } from '@nestjs/core';
import { createLockService } from '../create-lock-service.js';
import type { LockModuleOptions } from '../create-lock-service.js';
import { LockInterceptor } from './decorator/lock.interceptor.js';
import { LockService } from '../lock.service.js';
import { LockMetricsAspect } from '../observe/metrics.aspect.js';
import { Integrations } from './integrations/integrations.js';
import { startupChecks } from './startup/checks.js';
import { ProviderScanner } from './startup/provider-scanner.js';
import { RequestInterceptor } from './transports/request.interceptor.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<LockModuleOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createLockOptions')
    .build();

/** Register it once, with `forRoot` or `forRootAsync`. It is global. */
@Global()
@Module({
  providers: [
    ...startupChecks(MODULE_OPTIONS_TOKEN),
    {
      provide: LockService,
      inject: [MODULE_OPTIONS_TOKEN],
      useFactory: (options: LockModuleOptions) => createLockService({ ...options, metrics: false }),
    },
    {
      provide: LockMetricsAspect,
      inject: [MODULE_OPTIONS_TOKEN, LockService],
      useFactory: ({ metrics }: LockModuleOptions, locks: LockService) =>
        new LockMetricsAspect(metrics).observe(locks),
    },
    LockInterceptor,
    ProviderScanner,
    Integrations,
    {
      provide: APP_INTERCEPTOR,
      inject: [ApplicationConfig, LockService, MODULE_OPTIONS_TOKEN],
      useFactory: (...args: ConstructorParameters<typeof RequestInterceptor>) =>
        new RequestInterceptor(...args),
    },
  ],
  exports: [LockService, LockInterceptor, LockMetricsAspect],
})
export class LockModule
  extends ConfigurableModuleClass
  implements OnModuleInit, BeforeApplicationShutdown, OnApplicationShutdown
{
  constructor(@Inject(LockService) private readonly locks: LockService) {
    super();
  }

  onModuleInit(): void {
    this.locks.engine.connect();
  }

  beforeApplicationShutdown(): void {
    this.locks.engine.shutdown.stopElections();
  }

  /** Runs after HTTP has closed, so requests in flight could still take their locks. */
  onApplicationShutdown(): Promise<void> {
    return this.locks.close();
  }
}
