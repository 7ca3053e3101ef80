import { throwError } from 'rxjs';
import { LockUsageError } from '../../core/errors.js';
import type { LockInterceptor } from './lock.interceptor.js';
import type { LockedMethod, Method } from './locked-method.js';

/** The property in which an instance keeps its app's interceptor. */
export const INTERCEPTOR = Symbol('LockInterceptor');

interface Bound {
  [INTERCEPTOR]?: LockInterceptor;
}

/** Each binds its own app's providers. Other modules' hooks may call one before ours has run. */
export const startingApps = new Set<() => void>();

/** The locks of a method, innermost first, and the function that applies them all outermost. */
interface Wrapping {
  readonly locks: LockedMethod[];
  outermost: Method | undefined;
}

const wrappings = new WeakMap<object, Map<string | symbol, Wrapping>>();

/** Wraps `method`, which is on its way to becoming `prototype[property]`. */
export function wrapMethod(
  prototype: object,
  property: string | symbol,
  method: Method,
  locked: LockedMethod,
): Method {
  const methods = wrappings.get(prototype) ?? new Map<string | symbol, Wrapping>();
  const { locks = [], outermost } = methods.get(property) ?? {};
  const wrapper = wrap(method, locked);
  // Another decorator between two of ours leaves the inner lock inside that one.
  const isWhole = locks.length === 0 || outermost === method;
  methods.set(property, { locks: [...locks, locked], outermost: isWhole ? wrapper : undefined });
  wrappings.set(prototype, methods);
  return wrapper;
}

/**
 * Returns the locked methods that `prototype` has or inherits, and makes each lock outermost.
 * Inside a transaction decorator, it would be released before the commit. The inner lock stays,
 * and re-enters.
 */
export function hoistLocks(prototype: object | null): LockedMethod[] {
  if (!prototype) return [];
  const found = hoistLocks(Object.getPrototypeOf(prototype) as object | null);
  for (const [property, wrapping] of wrappings.get(prototype) ?? []) {
    const current = Reflect.get(prototype, property) as Method;
    if (current !== wrapping.outermost) {
      wrapping.outermost = wrapping.locks.reduce(wrap, current);
      Object.defineProperty(prototype, property, { value: wrapping.outermost });
    }
    found.push(...wrapping.locks);
  }
  return found;
}

function wrap(method: Method, locked: LockedMethod): Method {
  function wrapper(this: unknown, ...args: unknown[]): unknown {
    try {
      const interceptor = interceptorOf(this) ?? bindLate(this, locked);
      return interceptor.intercept(locked, method, this, args);
    } catch (error) {
      return locked.options.observable ? throwError(() => error) : Promise.reject(error);
    }
  }
  // Routes, cron jobs and Swagger find their settings on the function, and its name.
  Object.defineProperties(wrapper, {
    name: { value: method.name },
    length: { value: method.length },
  });
  for (const key of Reflect.getOwnMetadataKeys(method)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), wrapper);
  }
  return wrapper;
}

function interceptorOf(instance: unknown): LockInterceptor | undefined {
  return (instance as Bound | undefined)?.[INTERCEPTOR];
}

function bindLate(instance: unknown, { name }: LockedMethod): LockInterceptor {
  for (const bindProviders of startingApps) bindProviders();
  const interceptor = interceptorOf(instance);
  if (interceptor) return interceptor;
  throw new LockUsageError(
    `${name} has @DistributedLock, but was called on an object that no app has set up. ` +
      'Let Nest create it and call it after its constructor, with its `this`; ' +
      'or pass one made with `new` to bindLocks(instance, lockService)',
  );
}
