import 'reflect-metadata';
import type { DynamicModule, INestApplicationContext, Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

export async function startApp(
  lockModule: DynamicModule,
  providers: Type[] = [],
): Promise<INestApplicationContext> {
  // Silent while it starts, since a store that refuses a kind of lock is no cause for alarm.
  const app = await NestFactory.createApplicationContext(
    { module: class BenchModule {}, imports: [lockModule], providers },
    { logger: false, abortOnError: false },
  );
  app.useLogger(['error', 'warn']);
  return app;
}
