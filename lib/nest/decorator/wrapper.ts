import { throwError } from 'rxjs';
import { LockUsageError } from '../../core/errors.js';
import type { LockInterceptor } from './lock.interceptor.js';
import type { LockedMethod, Method } from './locked-method.js';

/** Where an instance keeps its app's interceptor. Nest prints the text when it cannot inject one. */
export const INTERCEPTOR = Symbol(
  '@DistributedLock needs LockModule.forRoot(), or LockTestingModule.forRoot() in a test. ' +
    'If the app imports one, it has two copies of nestjs-distributed-lock',
);

interface Bound {
  [INTERCEPTOR]?: LockInterceptor;
}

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
export function finishWrapping(prototype: object | null): LockedMethod[] {
  if (!prototype) return [];
  const found = finishWrapping(Object.getPrototypeOf(prototype) as object | null);
  for (const [property, wrapping] of wrappings.get(prototype) ?? []) {
    const current = Reflect.get(prototype, property) as Method;
    if (current !== wrapping.outermost && !isSpy(current)) {
      wrapping.outermost = wrapping.locks.reduce(wrap, current);
      Object.defineProperty(prototype, property, { value: wrapping.outermost });
    }
    found.push(...wrapping.locks);
  }
  return found;
}

function wrap(method: Method, locked: LockedMethod): Method {
  return imitate(method, function (this: unknown, ...args: unknown[]): unknown {
    try {
      const interceptor = (this as Bound | undefined)?.[INTERCEPTOR];
      if (!interceptor) throw unbound(locked);
      return interceptor.intercept(locked, method, this, args);
    } catch (error) {
      return locked.options.observable ? throwError(() => error) : Promise.reject(error);
    }
  });
}

/** Gives `wrapper` the name, metadata and properties by which routes, guards and jobs know `method`. */
export function imitate(method: Method, wrapper: Method): Method {
  Object.defineProperties(wrapper, {
    name: { value: method.name },
    length: { value: method.length },
  });
  // Inherited metadata too: some decorators pass theirs on only through their wrapper's prototype.
  for (const key of Reflect.getMetadataKeys(method)) {
    Reflect.defineMetadata(key, Reflect.getMetadata(key, method), wrapper);
  }
  return Object.setPrototypeOf(wrapper, method) as Method;
}

/** Whether it is a test double of Jest, Vitest, node:test, Jasmine or Sinon. */
function isSpy(method: Method): boolean {
  return ['mock', 'calls', 'isSinonProxy'].some((mark) => Reflect.get(method, mark));
}

function unbound({ name }: LockedMethod): LockUsageError {
  return new LockUsageError(
    `${name} has @DistributedLock, but was called on an object that no app has set up. ` +
      'Let Nest create it and call it after its constructor, with its `this`; ' +
      'or pass one made with `new` to bindLocks(instance, lockService). ' +
      'A testing module must import LockTestingModule.forRoot(), even with useMocker',
  );
}
