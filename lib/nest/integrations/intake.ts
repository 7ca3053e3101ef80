import { isPromise } from 'node:util/types';
import type { OnApplicationShutdown } from '@nestjs/common';
import { defer, finalize, isObservable } from 'rxjs';
import type { LockEngine } from '../../engine/engine.js';
import type { Consumer } from '../../engine/shutdown.js';
import { around } from './patch.js';

/**
 * Work that the app takes in by itself, such as jobs and events. Nobody would send it again after a
 * refusal, so at shutdown its sources stop first, and what they have taken may still get its locks.
 */
export class Intake implements Consumer {
  private readonly sources: (() => unknown[])[] = [];
  private stopping = 0;
  private running = 0;
  isStopped = false;

  constructor(private readonly engine: LockEngine) {
    engine.shutdown.addConsumer(this);
  }

  /** A handler may run for ever, so it holds up the shutdown only while locks are in use. */
  get isBusy(): boolean {
    return this.stopping > 0 || (this.running > 0 && !this.engine.shutdown.isIdle);
  }

  /** `stop` returns a promise for each source that is still stopping. */
  onStop(stop: () => unknown[]): void {
    this.sources.push(stop);
  }

  stop(): void {
    if (this.isStopped) return;
    this.isStopped = true;
    for (const stopped of this.sources.flatMap((stop) => stop()).filter(isPromise)) {
      this.stopping++;
      void stopped
        .catch((error) => this.engine.events.emit('warning', 'A consumer failed to stop', error))
        .finally(() => this.stopping--);
    }
  }

  /**
   * Lets the work end before these providers close what it uses, as TypeORM's does its pool. Nest
   * orders their hooks and ours by import, and has none between the end of HTTP and the first of them.
   */
  finishBefore(instances: readonly object[]): void {
    for (const instance of instances) {
      if (!Object.isExtensible(instance)) continue;
      around(instance as OnApplicationShutdown, 'onApplicationShutdown', async (proceed) => {
        await this.engine.shutdown.stopConsumers();
        return proceed();
      });
    }
  }

  /** Counts a handler as running until its result, a promise or an Observable, has ended. */
  track(result: unknown): unknown {
    const end = () => void this.running--;
    if (isPromise(result)) {
      this.running++;
      return result.finally(end);
    }
    if (!isObservable(result)) return result;
    return defer(() => {
      this.running++;
      return result.pipe(finalize(end));
    });
  }
}
