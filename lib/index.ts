export { createLockService } from './create-lock-service.js';
export type { LockModuleOptions } from './create-lock-service.js';
export { LockModule } from './nest/lock.module.js';
export { LockService } from './lock.service.js';
export type { AcquireOptions, StoreChoice } from './lock.service.js';

export { bindLocks } from './nest/decorator/binding.js';
export { DistributedLock } from './nest/decorator/distributed-lock.decorator.js';
export type { DistributedLockOptions } from './nest/decorator/distributed-lock.decorator.js';
export { LockInterceptor } from './nest/decorator/lock.interceptor.js';
export type { JobOptions } from './nest/schedule/declarations.js';
export { OncePerTick, WhileLeader } from './nest/schedule/decorators.js';

export type { BreakerOptions } from './engine/transport/breaker.js';
export { currentLock } from './engine/ownership/handle.js';
export type { AdoptOptions } from './engine/adopt.js';
export type { ElectionOptions, Leadership } from './engine/election.js';
export {
  LockBusyError,
  LockError,
  LockLostError,
  LockStoreError,
  LockUsageError,
} from './core/errors.js';
export type { LockErrorCode } from './core/errors.js';
export type {
  FailureReason,
  LockCall,
  LockEventMap,
  LockEvents,
  LockLoss,
  LossCause,
} from './engine/events.js';
export type { LockHandle, TransferOptions } from './engine/ownership/lock-handle.js';
export { shardOf } from './core/keys.js';
export type { KeyWithMode, LockKey } from './core/keys.js';
export type { LockDefaults, LockOptions, RetryOptions } from './engine/options.js';
export type { Clock, Timer } from './core/clock.js';
export type { Duration } from './core/validation.js';

export { LockMetricsAspect } from './observe/metrics.aspect.js';
export type { MetricsOptions } from './observe/metrics.js';

export { admit, mayJoin } from './contract/admission.js';
export { memoryStore } from './stores/memory/index.js';
export { POLL_INTERVAL, WAITER_TTL } from './contract/store.js';
export type * from './contract/store.js';
