import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { LockModule, LockService, memoryStore } from 'nestjs-distributed-lock';

const toClose = [];
afterEach(async () => {
  for (const closable of toClose.splice(0).reverse()) await closable.close();
});

export function closeAfterTest(closable) {
  toClose.push(closable);
  return closable;
}

/** A root module with `LockModule` last, and the lines that the locks log. */
export function rootModule(metadata, options = {}) {
  const lines = [];
  const record = (line) => void lines.push(line);
  const logger = { log: record, warn: record, error: record };
  const locks = LockModule.forRoot({ store: memoryStore(), metrics: false, logger, ...options });
  @Module({ ...metadata, imports: [...(metadata.imports ?? []), locks] })
  class Root {}
  return { Root, lines };
}

export const QUIET = { logger: false, abortOnError: false } as const;

/** An app with no server. */
export async function startContext(metadata, options = {}) {
  const { Root, lines } = rootModule(metadata, options);
  const app = closeAfterTest(await NestFactory.createApplicationContext(Root, QUIET));
  return { app, locks: app.get(LockService), lines };
}

/** An HTTP app that is not initialised yet. */
export async function createApp(metadata, options = {}, ...adapter) {
  const { Root, lines } = rootModule(metadata, options);
  const app = closeAfterTest(await NestFactory.create(Root, ...adapter, QUIET));
  return { app, locks: app.get(LockService), lines };
}
