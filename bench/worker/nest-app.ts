import 'reflect-metadata';
import type { DynamicModule, INestApplicationContext, Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

export function startApp(
  lockModule: DynamicModule,
  providers: Type[] = [],
): Promise<INestApplicationContext> {
  return NestFactory.createApplicationContext(
    { module: class BenchModule {}, imports: [lockModule], providers },
    { logger: ['error', 'warn'], abortOnError: false },
  );
}
