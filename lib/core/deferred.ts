/** Takes one outcome. */
export interface Receiver<T> {
  resolve(value: T): void;
  reject(reason: unknown): void;
}

/** A promise with the functions that settle it. Node 20 has no `Promise.withResolvers`. */
export class Deferred<T> implements Receiver<T> {
  resolve!: (value: T | PromiseLike<T>) => void;
  reject!: (reason: unknown) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
}
