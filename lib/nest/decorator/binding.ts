import { isPromise } from 'node:util/types';
import { Inject } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { LockService } from '../../lock.service.js';
import { LockInterceptor } from './lock.interceptor.js';
import { INTERCEPTOR, hoistLocks } from './wrapper.js';

/** Has Nest bind every instance of the class that it creates, in any scope, to its own app. */
export function makeBindable(prototype: object): void {
  if (INTERCEPTOR in prototype) return;
  Inject(LockInterceptor)(prototype, INTERCEPTOR);
  // A setter, so that classes which start-up never saw, as in lazy modules, are checked too.
  Object.defineProperty(prototype, INTERCEPTOR, {
    set(this: object, interceptor: LockInterceptor) {
      bind(this, interceptor);
    },
  });
}

/** Makes the `@DistributedLock` methods of an object that Nest did not create use `locks`. */
export function bindLocks<T extends object>(instance: T, locks: LockService): T {
  return bind(instance, new LockInterceptor(locks));
}

/**
 * Checks the locked methods of an app's classes, and binds what its value and factory providers
 * give, which property injection does not reach.
 */
export function bindProviders(modules: ModulesContainer, interceptor: LockInterceptor): void {
  for (const provider of providersOf(modules)) {
    const { metatype, inject } = provider;
    if (!inject) check((metatype?.prototype as object | undefined) ?? null, interceptor);
    bind(provider.instance, interceptor);
  }
}

/** Binds what factories return from now on: in request scope, they run long after start-up. */
export function bindFactories(modules: ModulesContainer, interceptor: LockInterceptor): void {
  for (const provider of providersOf(modules)) {
    const factory = provider.metatype as ((...args: unknown[]) => unknown) | null;
    if (!provider.inject || !factory) continue;
    // A proxy keeps the factory's name and metadata.
    provider.metatype = new Proxy(factory, {
      apply(target, receiver, args) {
        const made: unknown = Reflect.apply(target, receiver, args);
        const bindMade = (instance: unknown) => bind(instance, interceptor);
        return isPromise(made) ? made.then(bindMade) : bindMade(made);
      },
    });
  }
}

function providersOf(modules: ModulesContainer) {
  return [...modules.values()].flatMap(({ providers, controllers, injectables }) => [
    ...providers.values(),
    ...controllers.values(),
    ...injectables.values(),
  ]);
}

function bind<T>(instance: T, interceptor: LockInterceptor): T {
  if (typeof instance !== 'object' || instance === null) return instance;
  const prototype = Object.getPrototypeOf(instance) as object | null;
  if (check(prototype, interceptor)) {
    Object.defineProperty(instance, INTERCEPTOR, { value: interceptor, writable: true });
  }
  return instance;
}

/** Returns whether the class has locked methods. */
function check(prototype: object | null, interceptor: LockInterceptor): boolean {
  return hoistLocks(prototype).map((locked) => interceptor.planFor(locked)).length > 0;
}
