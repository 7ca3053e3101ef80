import { Inject, Injectable } from '@nestjs/common';
import { isObservable } from 'rxjs';
import type { Call, Plan } from '../../engine/call.js';
import type { LockEngine } from '../../engine/engine.js';
import { LockUsageError } from '../../core/errors.js';
import { LockService } from '../../lock.service.js';
import { naming } from './locked-method.js';
import type { LockedMethod, Method } from './locked-method.js';
import { lockObservable } from './observable.js';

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
  intercept(locked: LockedMethod, method: Method, instance: unknown, args: unknown[]): unknown {
    const { onBusy, observable } = locked.options;
    const supply =
      typeof onBusy === 'function' ? () => onBusy.apply(instance, args as []) : undefined;

    if (observable) {
      return lockObservable(this.engine, {
        createCall: (signal) => this.createCall(locked, instance, args, signal),
        source: () => method.apply(instance, args),
        onBusy: supply,
      });
    }
    const work = () => refuseObservable(locked, method.apply(instance, args));
    return this.engine.run(this.createCall(locked, instance, args), work, supply);
  }

  private createCall(
    locked: LockedMethod,
    instance: unknown,
    args: unknown[],
    signal?: AbortSignal,
  ): Call {
    const plan = this.planFor(locked);
    const key = locked.keyOf(args, instance);
    const shardBy = locked.shardOf?.(args, instance);
    return naming(locked.name, () =>
      this.engine.createCall(plan, key, { shardBy, signal, note: locked.options.note }),
    );
  }

  private addPlan(locked: LockedMethod): Plan {
    const plan = naming(locked.name, () => this.engine.plan('@DistributedLock', locked.options));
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
