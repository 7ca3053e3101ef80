import { Logger } from '@nestjs/common';
import type { LoggerService } from '@nestjs/common';
import { ENGINE_OPTION_NAMES } from './engine/engine-options.js';
import type { EngineOptions } from './engine/engine-options.js';
import { LockEngine } from './engine/engine.js';
import { checkOptionNames, oneOf } from './core/validation.js';
import { LockService } from './lock.service.js';
import { logEvents } from './observe/log.js';
import { LockMetricsAspect } from './observe/metrics.aspect.js';
import type { MetricsOptions } from './observe/metrics.js';
import { memoryStore } from './stores/memory/index.js';

export interface LockModuleOptions extends EngineOptions {
  /** Prometheus settings, or `false` for no metrics. */
  metrics?: MetricsOptions | boolean;
  /** Where losses, retries and outages are logged, or `false` for nowhere. Default: Nest's logger. */
  logger?: Pick<LoggerService, 'log' | 'warn' | 'error'> | false;
  /** Log lines also hold the concrete key, which may be personal data. Default `false`. */
  logKeys?: boolean;
  http?: EngineOptions['http'] & {
    /** A call that still waits leaves the queue when its HTTP client goes. Default `false`. */
    cancelOnDisconnect?: boolean;
  };
}

/**
 * A `LockService` without a Nest app, for scripts and tests. It connects on first use, and you
 * `close` it. Metrics are off unless you ask for them.
 */
export function createLockService(options: LockModuleOptions): LockService {
  checkOptionNames('LockModule', options, [...ENGINE_OPTION_NAMES, 'metrics', 'logger', 'logKeys']);
  const { metrics = false, logger = new Logger('DistributedLock') } = options;
  const { logKeys = false, http = {} } = options;
  checkOptionNames('http', http, ['busyStatus', 'cancelOnDisconnect']);
  oneOf('http.cancelOnDisconnect', http.cancelOnDisconnect ?? false, [true, false]);
  oneOf('logKeys', logKeys, [true, false]);

  const locks = new LockService(new LockEngine({ ...options, localStore: memoryStore }));
  if (logger) logEvents(locks.events, logger, logKeys);
  new LockMetricsAspect(metrics).observe(locks);
  return locks;
}
