import { startDeadline } from '../../../core/deadline.js';
import { Deferred } from '../../../core/deferred.js';
import { closedFault, SqlFault } from './fault.js';

/** Settles as `work` does, or rejects at the deadline with an error that names what was awaited. */
export type Limit = <T>(work: Promise<T>, awaited: string) => Promise<T>;

/** The running deadlines of one store, so that closing it leaves no timer and no caller waiting. */
export class Deadlines {
  private readonly running = new Set<() => void>();
  private closed = false;

  /** Runs steps that share one deadline. */
  async run<T>(timeout: number, steps: (limit: Limit) => Promise<T>): Promise<T> {
    const expiry = new Deferred<void>();
    const cancel = startDeadline(timeout, expiry.resolve);
    if (this.closed) expiry.resolve();
    this.running.add(expiry.resolve);
    const fail = (awaited: string): never => {
      throw this.closed
        ? closedFault()
        : new SqlFault('timeout', `No ${awaited} within ${timeout} ms`);
    };
    try {
      return await steps((work, awaited) =>
        Promise.race([work, expiry.promise.then(() => fail(awaited))]),
      );
    } finally {
      cancel();
      this.running.delete(expiry.resolve);
    }
  }

  answer<T>(timeout: number, work: Promise<T>): Promise<T> {
    return this.run(timeout, (limit) => limit(work, 'answer'));
  }

  close(): void {
    this.closed = true;
    for (const expire of this.running) expire();
  }
}
