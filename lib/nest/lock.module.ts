import { ConfigurableModuleBuilder, Global, Inject, Module } from '@nestjs/common';
import type {
  BeforeApplicationShutdown,
  OnApplicationShutdown,
  OnModuleInit,
} from '@nestjs/common';
import { APP_INTERCEPTOR, ModulesContainer } from '@nestjs/core';
import { createLockService } from '../create-lock-service.js';
import type { LockModuleOptions } from '../create-lock-service.js';
import { bindFactories, bindProviders } from './decorator/binding.js';
import { LockInterceptor } from './decorator/lock.interceptor.js';
import { startingApps } from './decorator/wrapper.js';
import { LockService } from '../lock.service.js';
import { LockMetricsAspect } from '../observe/metrics.aspect.js';
import { HttpErrorsInterceptor } from './http-errors.interceptor.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<LockModuleOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createLockOptions')
    .build();

/** Register it once, with `forRoot` or `forRootAsync`. It is global. */
@Global()
@Module({
  providers: [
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
    { provide: APP_INTERCEPTOR, useClass: HttpErrorsInterceptor },
  ],
  exports: [LockService, LockInterceptor, LockMetricsAspect],
})
export class LockModule
  extends ConfigurableModuleClass
  implements OnModuleInit, BeforeApplicationShutdown, OnApplicationShutdown
{
  private readonly bind: () => void;

  constructor(
    @Inject(LockService) private readonly locks: LockService,
    @Inject(LockInterceptor) interceptor: LockInterceptor,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    super();
    this.bind = () => bindProviders(modules, interceptor);
    // Now, because the router picks up controllers' methods before any `onModuleInit`.
    this.bind();
    bindFactories(modules, interceptor);
    startingApps.add(this.bind);
  }

  onModuleInit(): void {
    // Again, for async factories that were under way during the constructor.
    this.bind();
    startingApps.delete(this.bind);
    this.locks.engine.connect();
  }

  beforeApplicationShutdown(): void {
    this.locks.engine.shutdown.stopElections();
  }

  /** Runs after HTTP has closed, so requests in flight could still take their locks. */
  onApplicationShutdown(): Promise<void> {
    startingApps.delete(this.bind);
    return this.locks.close();
  }
}
