import { Deferred } from '../core/deferred.js';
import type { Receiver } from '../core/deferred.js';

/**
 * A store's reply that becomes a real promise only if someone treats it as one. The engine takes it
 * through `forward` instead, which spares each request two promises and a turn of the job queue.
 * Its store settles it once.
 */
export class PendingReply<T> implements Promise<T>, Receiver<T> {
  private state: 'pending' | 'resolved' | 'rejected' = 'pending';
  private outcome: unknown;
  private receiver: Receiver<T> | undefined;
  private deferred: Deferred<T> | undefined;

  /** Gives the outcome to `receiver`, always after this call has returned. */
  static forward<T>(reply: Promise<T>, receiver: Receiver<T>): void {
    const isDirect = reply instanceof PendingReply && reply.state === 'pending' && !reply.receiver;
    if (isDirect) reply.receiver = receiver;
    else forwardPromise(reply, receiver);
  }

  get [Symbol.toStringTag](): string {
    return 'PendingReply';
  }

  resolve(value: T): void {
    this.state = 'resolved';
    this.outcome = value;
    this.deferred?.resolve(value);
    this.receiver?.resolve(value);
  }

  reject(reason: unknown): void {
    this.state = 'rejected';
    this.outcome = reason;
    this.deferred?.reject(reason);
    this.receiver?.reject(reason);
  }

  then<Value = T, Caught = never>(
    onValue?: ((value: T) => Value | PromiseLike<Value>) | null,
    onError?: ((reason: unknown) => Caught | PromiseLike<Caught>) | null,
  ): Promise<Value | Caught> {
    return this.toPromise().then(onValue, onError);
  }

  catch<Caught = never>(
    onError?: ((reason: unknown) => Caught | PromiseLike<Caught>) | null,
  ): Promise<T | Caught> {
    return this.toPromise().catch(onError);
  }

  finally(onSettled?: (() => void) | null): Promise<T> {
    return this.toPromise().finally(onSettled);
  }

  private toPromise(): Promise<T> {
    if (this.state === 'resolved') return Promise.resolve(this.outcome as T);
    if (this.state === 'rejected') return Promise.reject(this.outcome);
    return (this.deferred ??= new Deferred()).promise;
  }
}

function forwardPromise<T>(reply: Promise<T>, receiver: Receiver<T>): void {
  reply.then(
    (value) => receiver.resolve(value),
    (reason) => receiver.reject(reason),
  );
}
