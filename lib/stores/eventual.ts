/**
 * A promise that is not made unless someone needs one. While `AsyncLocalStorage` is in use, each
 * native promise costs Node 20 about 400 bytes and three hooks, which was a fifth of a lock's time.
 */
export class Eventual<T> implements Promise<T> {
  private onValue: ((value: T) => void) | undefined;
  private onError: ((error: unknown) => void) | undefined;
  private promise: Promise<T> | undefined;

  /** Like `promise.then`, for the one and only consumer of a promise that it has just been given. */
  static listen<T>(
    promise: Promise<T>,
    onValue: (value: T) => void,
    onError: (error: unknown) => void,
  ): void {
    if (!(promise instanceof Eventual) || promise.promise) {
      promise.then(onValue, onError);
      return;
    }
    promise.onValue = onValue;
    promise.onError = onError;
  }

  get [Symbol.toStringTag](): string {
    return 'Promise';
  }

  resolve(value: T | Promise<T>): void {
    if (!this.onValue) this.promise = Promise.resolve(value);
    else if (isThenable(value)) void value.then(this.onValue, this.onError);
    else this.onValue(value);
  }

  reject(error: unknown): void {
    if (this.onError) this.onError(error);
    else this.promise = Promise.reject(error);
  }

  then<Value = T, Recovered = never>(
    onValue?: ((value: T) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<Value | Recovered> {
    this.promise ??= new Promise((resolve, reject) => Eventual.listen(this, resolve, reject));
    return this.promise.then(onValue, onError);
  }

  catch<Recovered = never>(
    onError?: ((error: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<T | Recovered> {
    return this.then(undefined, onError);
  }

  finally(onEnd?: (() => void) | null): Promise<T> {
    return this.then().finally(onEnd);
  }
}

function isThenable<T>(value: T | Promise<T>): value is Promise<T> {
  return typeof value === 'object' && typeof (value as Promise<T> | null)?.then === 'function';
}
