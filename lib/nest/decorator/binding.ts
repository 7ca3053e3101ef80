import { Inject } from '@nestjs/common';
import type { LockService } from '../../lock.service.js';
import { LockInterceptor } from './lock.interceptor.js';
import { INTERCEPTOR, finishWrapping } from './wrapper.js';

/** Has Nest bind every instance of the class that it creates, in any scope, to its own app. */
export function makeBindable(prototype: object): void {
  if (INTERCEPTOR in prototype) return;
  Inject(LockInterceptor)(prototype, INTERCEPTOR);
  // A setter, so that classes which start-up never saw, as from `ModuleRef.create`, are checked too.
  Object.defineProperty(prototype, INTERCEPTOR, {
    set(this: object, interceptor: unknown) {
      // A mock from `useMocker` would answer each call without running the method.
      if (interceptor instanceof LockInterceptor) bind(this, interceptor);
    },
  });
}

/** Makes the `@DistributedLock` methods of an object that Nest did not create use `locks`. */
export function bindLocks<T extends object>(instance: T, locks: LockService): T {
  return bind(instance, new LockInterceptor(locks));
}

/** Checks and binds `instance` if it has locked methods. It may be any provider's value. */
export function bind<T>(instance: T, interceptor: LockInterceptor): T {
  if (typeof instance !== 'object' || instance === null) return instance;
  if (checkClass(Object.getPrototypeOf(instance) as object | null, interceptor)) {
    Object.defineProperty(instance, INTERCEPTOR, { value: interceptor, writable: true });
  }
  return instance;
}

/** Throws if the app cannot honour one of the class's locks. Returns whether it has any. */
export function checkClass(prototype: object | null, interceptor: LockInterceptor): boolean {
  const locks = finishWrapping(prototype);
  for (const locked of locks) interceptor.planFor(locked);
  return locks.length > 0;
}
