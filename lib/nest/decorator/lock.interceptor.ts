import { AsyncLocalStorage } from 'node:async_hooks';
import { Inject, Injectable } from '@nestjs/common';
import { isObservable } from 'rxjs';
import type { Observable } from 'rxjs';
import { LockUsageError } from '../../core/errors.js';
import type { Call, Plan } from '../../engine/call.js';
import type { LockEngine } from '../../engine/engine.js';
import { runAs } from '../../engine/ownership/context.js';
import { outsideSendersTransactions } from '../../engine/ownership/event-transactions.js';
import { LockService } from '../../lock.service.js';
import { naming } from './locked-method.js';
import type { LockedMethod, Method } from './locked-method.js';
import { lockObservable } from './observable.js';

/** One call of a locked method. */
interface Invocation {
  readonly locked: LockedMethod;
  /** What the decorator wraps. */
  readonly method: Method;
  readonly instance: unknown;
  readonly args: unknown[];
  /** Set if other decorators wrap the lock, whose release must then wait for them. */
  readonly keptBy: object | undefined;
}

/**
 * Runs the calls of `@DistributedLock` methods under their app's locks. It is not a
 * `NestInterceptor`, since those never see a call from one provider to another.
 */
@Injectable()
export class LockInterceptor {
  private readonly engine: LockEngine;
  private readonly plans = new Map<LockedMethod, Plan>();

  constructor(@Inject(LockService) locks: LockService) {
    checkService(locks);
    this.engine = locks.engine;
  }

  /** @internal Checks the method's options against this app's defaults and stores. */
  planFor(locked: LockedMethod): Plan {
    return this.plans.get(locked) ?? this.addPlan(locked);
  }

  /** @internal */
  intercept(invocation: Invocation): unknown {
    const { locked, method, instance, args } = invocation;
    const { onBusy, observable } = locked.options;
    const isLocked = locked.appliesTo?.(args, instance) ?? true;
    const supply =
      typeof onBusy === 'function' ? () => onBusy.apply(instance, args as []) : undefined;

    if (observable) {
      return isLocked ? this.interceptStream(invocation, supply) : method.apply(instance, args);
    }
    const work = () => refuseObservable(locked, method.apply(instance, args));
    if (!isLocked) return work();
    return this.engine.run(this.createCall(invocation), outsideSendersTransactions(work), supply);
  }

  private interceptStream(invocation: Invocation, onBusy?: () => unknown): Observable<unknown> {
    const { method, instance, args, keptBy } = invocation;
    const createCall = () => this.createCall(invocation);
    const source = () => method.apply(instance, args);
    if (!keptBy) return lockObservable(this.engine, { createCall, source, onBusy });

    // By the time of the subscription, a decorator above may have left the context that it set up.
    const inContext = AsyncLocalStorage.snapshot();
    return lockObservable(this.engine, {
      createCall: () => inContext(createCall),
      source: (handle) => inContext(() => runAs(handle, source, undefined)),
      onBusy: onBusy && (() => inContext(onBusy)),
    });
  }

  private createCall({ locked, instance, args, keptBy }: Invocation): Call {
    const plan = this.planFor(locked);
    const key = locked.keyOf(args, instance);
    const options = locked.callOptionsOf?.(args, instance);
    const call = naming(locked.name, () => this.engine.createCall(plan, key, options));
    call.keptBy = keptBy;
    return call;
  }

  private addPlan(locked: LockedMethod): Plan {
    const { name, options, sample } = locked;
    const plan =
      locked.plan?.(this.engine) ??
      naming(name, () => this.engine.plan('@DistributedLock', options));
    // A namespace's function may need a request.
    const unnamed = { ...plan, settings: { ...plan.settings, namespace: false as const } };
    naming(name, () => this.engine.createCall(unnamed, sample.key, sample.options));
    this.plans.set(locked, plan);
    return plan;
  }
}

/** A stub has no engine for the decorator to run on. */
export function checkService(locks: unknown): void {
  if (locks instanceof LockService) return;
  throw new LockUsageError(
    'The LockService is a stub, or comes from another copy of nestjs-distributed-lock. ' +
      'In a test, import LockTestingModule.forRoot(), or override LockService with ' +
      'createLockTestKit().locks; both are in nestjs-distributed-lock/testing',
  );
}

/** Its work would start only on subscription, after the release. */
function refuseObservable({ name }: LockedMethod, result: unknown): unknown {
  if (result instanceof Promise || !isObservable(result)) return result;
  throw new LockUsageError(`${name} returns an Observable, so its lock needs "observable: true"`);
}
