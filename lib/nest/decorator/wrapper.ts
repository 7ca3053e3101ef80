import { throwError } from 'rxjs';
import { LockUsageError } from '../../core/errors.js';
import { currentContext, ownersOf } from '../../engine/ownership/context.js';
import { Scope, keepUntilSettled } from '../../engine/ownership/scope.js';
import type { LockInterceptor } from './lock.interceptor.js';
import type { LockedMethod, Method } from './locked-method.js';
import { keepUntilStreamEnds } from './observable.js';

/** Where an instance keeps its app's interceptor. Nest prints the text when it cannot inject one. */
export const INTERCEPTOR = Symbol(
  '@DistributedLock needs LockModule.forRoot(), or LockTestingModule.forRoot() in a test. ' +
    'If the app imports one, it has two copies of nestjs-distributed-lock',
);

interface Bound {
  [INTERCEPTOR]?: LockInterceptor;
}

/** The locks on one method of a class, and the functions around it. */
class Wrapping {
  readonly locks: LockedMethod[] = [];
  /** Whether another decorator wraps one of the locks. */
  private isWrapped = false;
  /** Our last function, if every lock inside it is released in time. */
  private outermost: Method | undefined;

  constructor(
    private readonly prototype: object,
    private readonly property: string | symbol,
  ) {}

  addLock(method: Method, locked: LockedMethod): Method {
    const marker = () => (this.isWrapped ? innermostMarker(this) : undefined);
    const wrapper = imitate(method, function (...args) {
      try {
        const interceptor = (this as Bound | undefined)?.[INTERCEPTOR];
        if (!interceptor) throw unbound(locked);
        return interceptor.intercept({ locked, method, instance: this, args, keptBy: marker() });
      } catch (error) {
        return locked.options.observable ? throwError(() => error) : Promise.reject(error);
      }
    });
    // Another decorator between two of ours leaves the inner lock inside that one.
    const isWhole = this.locks.length === 0 || this.outermost === method;
    this.outermost = isWhole ? wrapper : undefined;
    this.locks.push(locked);
    return wrapper;
  }

  /**
   * If another decorator has wrapped a lock, adds an outermost function that keeps the lock until
   * that decorator has settled. Inside a transaction decorator, it would be free before the commit.
   */
  finish(): void {
    const method = Reflect.get(this.prototype, this.property) as Method;
    if (method === this.outermost || typeof method !== 'function' || isSpy(method)) return;
    this.isWrapped = true;
    const marker = () => new Marker(this);
    const isStream = this.locks.some(({ options }) => options.observable);
    const keep = isStream ? keepUntilStreamEnds : keepUntilSettled;
    this.outermost = imitate(method, function (...args) {
      return keep(marker(), () => method.apply(this, args));
    });
    Reflect.defineProperty(this.prototype, this.property, { value: this.outermost });
  }
}

/** Names one call of a method. With one for all, a recursion would keep every lock to its end. */
class Marker {
  constructor(readonly wrapping: Wrapping) {}
}

function innermostMarker(wrapping: Wrapping): object | undefined {
  const scopes = ownersOf(currentContext()).filter((owner) => owner instanceof Scope);
  return scopes.find(({ marker }) => marker instanceof Marker && marker.wrapping === wrapping)
    ?.marker;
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
  const wrapping = methods.get(property) ?? new Wrapping(prototype, property);
  wrappings.set(prototype, methods.set(property, wrapping));
  // By then the class's other decorators have run, and a test has not put its spy on yet.
  void Promise.resolve().then(() => wrapping.finish());
  return wrapping.addLock(method, locked);
}

/** Finishes the locked methods that `prototype` has or inherits, and returns their locks. */
export function finishWrapping(prototype: object | null): LockedMethod[] {
  if (!prototype) return [];
  const found = finishWrapping(Object.getPrototypeOf(prototype) as object | null);
  for (const wrapping of wrappings.get(prototype)?.values() ?? []) {
    wrapping.finish();
    found.push(...wrapping.locks);
  }
  return found;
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
