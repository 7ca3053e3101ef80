export interface Listener<T> {
  resolve(value: T): void;
  reject(error: unknown): void;
}

/**
 * A promise that is not made unless someone needs one. While `AsyncLocalStorage` is in use, each
 * native promise costs Node 20 about 400 bytes and three hooks, which is more than a lock's request.
 */
export class Eventual<T> implements Promise<T>, Listener<T> {
  private state: 'pending' | 'resolved' | 'rejected' = 'pending';
  private outcome: unknown;
  private listener: Listener<T> | undefined;
  private promise: Promise<T> | undefined;
  private resolvers: Listener<T> | undefined;

  /** Like `promise.then`, except that the first listener of an `Eventual` hears as it settles. */
  static listen<T>(promise: Promise<T>, listener: Listener<T>): void {
    if (promise instanceof Eventual && promise.state === 'pending' && !promise.listener) {
      promise.listener = listener;
      return;
    }
    promise.then(
      (value) => listener.resolve(value),
      (error: unknown) => listener.reject(error),
    );
  }

  /** For `await`, which wraps anything but a native promise in three more. */
  static native<T>(value: T | Promise<T>): T | Promise<T> {
    return value instanceof Eventual ? (value.toPromise() as Promise<T>) : value;
  }

  get [Symbol.toStringTag](): string {
    return 'Promise';
  }

  resolve(value: T | Promise<T>): void {
    if (isThenable(value)) Eventual.listen(value, this);
    else this.settle('resolved', value);
  }

  reject(error: unknown): void {
    this.settle('rejected', error);
  }

  then<Value = T, Recovered = never>(
    onValue?: ((value: T) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<Value | Recovered> {
    return this.toPromise().then(onValue, onError);
  }

  catch<Recovered = never>(
    onError?: ((error: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<T | Recovered> {
    return this.toPromise().catch(onError);
  }

  finally(onEnd?: (() => void) | null): Promise<T> {
    return this.toPromise().finally(onEnd);
  }

  private toPromise(): Promise<T> {
    return (this.promise ??= new Promise((resolve, reject) => {
      this.tell((this.resolvers = { resolve, reject }));
    }));
  }

  private settle(state: 'resolved' | 'rejected', outcome: unknown): void {
    this.state = state;
    this.outcome = outcome;
    this.tell(this.listener);
    this.tell(this.resolvers);
  }

  private tell(listener: Listener<T> | undefined): void {
    if (this.state === 'resolved') listener?.resolve(this.outcome as T);
    else if (this.state === 'rejected') listener?.reject(this.outcome);
  }
}

function isThenable<T>(value: T | Promise<T>): value is Promise<T> {
  return typeof value === 'object' && typeof (value as Promise<T> | null)?.then === 'function';
}
