import { isGeneratorFunction } from 'node:util/types';
import type { Observable } from 'rxjs';
import { LockUsageError } from '../../core/errors.js';
import type { LockKey } from '../../core/keys.js';
import type { LockOptions } from '../../engine/options.js';
import { makeBindable } from './binding.js';
import { describeLockedMethod } from './locked-method.js';
import type { Method } from './locked-method.js';
import { wrapMethod } from './wrapper.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- a decorator's options cannot see its method's types */
type FromArguments<Result> = (this: any, ...args: any[]) => Result;
type Returning<Result> = (...args: any[]) => Result;
/* eslint-enable @typescript-eslint/no-explicit-any */

export interface DistributedLockOptions extends Omit<LockOptions, 'signal' | 'note'> {
  /**
   * A template such as `'order:{orderId}'`, an array of templates and `{ key, mode }` entries, or a
   * function of the arguments.
   */
  key: LockKey | FromArguments<LockKey>;
  shardBy?: string | FromArguments<unknown>;
  /** Up to 256 bytes, which `inspect`, `list` and the CLI show. Text is not a template. */
  note?: string | FromArguments<string | undefined>;
  /** Gives a signal that cancels the wait; the call then rejects with the signal's reason. */
  signal?: FromArguments<AbortSignal | undefined>;
  /** If it gives `false`, the method runs with no lock. */
  when?: FromArguments<boolean>;
  /** `'skip'` resolves `undefined` when the lock is busy; a function of the arguments supplies the result. */
  onBusy?: 'throw' | 'skip' | FromArguments<unknown>;
}

/** Shows `Message` in the compiler's error. */
type Refusal<Message extends string> = Record<Message, never>;

/** A decorator for async methods whose result admits `Busy`. */
type PromiseDecorator<Busy> = <Locked extends Returning<PromiseLike<unknown>>>(
  target: object,
  property: string | symbol,
  descriptor: TypedPropertyDescriptor<Locked> & Check<Awaited<ReturnType<Locked>>, Busy>,
) => void;

type Check<Result, Busy> = [Busy] extends [Result]
  ? 0 extends 1 & Result
    ? unknown
    : [Extract<Result, Observable<unknown>>] extends [never]
      ? unknown
      : Refusal<'return the Observable itself, and set observable: true'>
  : Refusal<'the return type must admit the result of onBusy'>;

/** Any value, spelt out so that `() => 'busy'` is inferred as that literal and not as `string`. */
type Literal<Leaf> = Leaf | null | void | object | { [key: string]: Literal<Leaf> };

type ObservableDecorator = <Locked extends Returning<Observable<unknown>>>(
  target: object,
  property: string | symbol,
  descriptor: TypedPropertyDescriptor<Locked>,
) => void;

type PromiseOptions = Omit<DistributedLockOptions, 'onBusy'> & { observable?: false };

/** Runs an async method under a distributed lock. Calls nested in it re-enter the same key. */
export function DistributedLock<
  Leaf extends string | number | boolean | bigint,
  Supply extends FromArguments<Literal<Leaf> | Promise<Literal<Leaf>>>,
>(options: PromiseOptions & { onBusy: Supply }): PromiseDecorator<Awaited<ReturnType<Supply>>>;
export function DistributedLock(
  options: PromiseOptions & { onBusy?: 'throw' },
): PromiseDecorator<never>;
export function DistributedLock(
  options: PromiseOptions & { onBusy: 'skip' },
): PromiseDecorator<undefined>;
export function DistributedLock(
  options: DistributedLockOptions & { observable: true },
): ObservableDecorator;
export function DistributedLock(options: DistributedLockOptions) {
  return (target: object, property: string | symbol, descriptor?: PropertyDescriptor): void => {
    const isStatic = typeof target === 'function';
    const name = `${isStatic ? target.name : target.constructor.name}.${String(property)}`;
    const method = descriptor?.value as Method | undefined;
    if (isStatic || !descriptor || typeof method !== 'function' || isGeneratorFunction(method)) {
      throw new LockUsageError(`@DistributedLock on ${name}: it must be an async instance method`);
    }
    // Until all decorators have run, the prototype has the original, with its parameter names.
    const original = (Reflect.get(target, property) as Method | undefined) ?? method;
    const locked = describeLockedMethod(name, original, options);
    descriptor.value = wrapMethod(target, property, method, locked);
    makeBindable(target);
  };
}
